"""Categorical encoders that learn from streams, one record at a time."""

from streamenc.core.errors import InputError, StateError, StreamWarning
from streamenc.core.formulas import Sigmoid
from streamenc.core.plan import COMPILED
from streamenc.drift import psi
from streamenc.encoders.aggregates import AggregateEncoder
from streamenc.encoders.base import Encoder
from streamenc.encoders.codes import (
    BaseNEncoder,
    BinaryEncoder,
    GrayEncoder,
    LabelEncoder,
    OneHotEncoder,
    OrdinalEncoder,
)
from streamenc.encoders.contrasts import (
    BackwardDifferenceEncoder,
    HelmertEncoder,
    PolynomialEncoder,
    SumEncoder,
    ThermometerEncoder,
)
from streamenc.encoders.counts import CountEncoder, FrequencyEncoder
from streamenc.encoders.hashing import HashingEncoder, TextHasher
from streamenc.encoders.spec import Spec
from streamenc.encoders.tabular import TableEncoder
from streamenc.encoders.targets import ProbabilityRatioEncoder, TargetEncoder, WoEEncoder
from streamenc.encoders.warm_start import warm_start
from streamenc.io.records import read_records
from streamenc.joiner import LabelJoiner
from streamenc.models.linear import LinearClassifier, LinearRegressor
from streamenc.operators.tokens import tokenize
from streamenc.persistence import dumps, load, loads, save

__version__ = "0.2.0"

__all__ = [
    "COMPILED",
    "AggregateEncoder",
    "BackwardDifferenceEncoder",
    "BaseNEncoder",
    "BinaryEncoder",
    "CountEncoder",
    "Encoder",
    "FrequencyEncoder",
    "GrayEncoder",
    "HashingEncoder",
    "HelmertEncoder",
    "InputError",
    "LabelEncoder",
    "LabelJoiner",
    "LinearClassifier",
    "LinearRegressor",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PolynomialEncoder",
    "ProbabilityRatioEncoder",
    "Sigmoid",
    "Spec",
    "StateError",
    "StreamWarning",
    "SumEncoder",
    "TableEncoder",
    "TargetEncoder",
    "TextHasher",
    "ThermometerEncoder",
    "WoEEncoder",
    "dumps",
    "load",
    "loads",
    "psi",
    "read_records",
    "save",
    "tokenize",
    "warm_start",
]
