"""What encoders and heads write their parts of an ONNX graph with. `model.export` joins the parts."""
