"""One encoder for each kind of column. The table's order is that of a network's inputs, so add at its end."""

from backpropd.model.encoders.categories import Categories
from backpropd.model.encoders.cycles import Cycles
from backpropd.model.encoders.encoder import Encoder
from backpropd.model.encoders.identifiers import Identifiers
from backpropd.model.encoders.numbers import Numbers
from backpropd.model.encoders.target_encoding import TargetEncoding
from backpropd.model.encoders.text import Text

ENCODERS: tuple[type[Encoder], ...] = (Numbers, Cycles, Categories, Text, Identifiers, TargetEncoding)
