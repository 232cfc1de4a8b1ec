"""What answers rows: an ensemble of networks, a blend of several, or a forecaster around either."""

from backpropd.model.predictors.blend import Blend
from backpropd.model.predictors.forecaster import Forecaster
from backpropd.model.predictors.network import NetworkPredictor
from backpropd.model.predictors.predictor import Predictor
from backpropd.model.predictors.series_forecaster import SeriesForecaster
from backpropd.model.stored import Tensors

__all__ = ["Blend", "Forecaster", "NetworkPredictor", "Predictor", "SeriesForecaster", "load_predictor"]


def load_predictor(tensors: Tensors) -> Predictor:
    """Each kind wraps the one before it, if the tensors have its part. Raises InvalidArgument."""
    main = NetworkPredictor.from_tensors(tensors)
    return SeriesForecaster.around(Forecaster.around(Blend.around(main, tensors), tensors), tensors)
