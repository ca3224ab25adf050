"""The registry of encoder classes, by their command-line names."""

from streamenc.encoders import aggregates, codes, contrasts, counts, hashing, targets
from streamenc.encoders.single import SingleEncoder
from streamenc.encoders.tabular import TableEncoder

ENCODERS: dict[str, type[SingleEncoder]] = {
    "onehot": codes.OneHotEncoder,
    "label": codes.LabelEncoder,
    "ordinal": codes.OrdinalEncoder,
    "binary": codes.BinaryEncoder,
    "gray": codes.GrayEncoder,
    "basen": codes.BaseNEncoder,
    "helmert": contrasts.HelmertEncoder,
    "thermometer": contrasts.ThermometerEncoder,
    "sum": contrasts.SumEncoder,
    "difference": contrasts.BackwardDifferenceEncoder,
    "polynomial": contrasts.PolynomialEncoder,
    "count": counts.CountEncoder,
    "frequency": counts.FrequencyEncoder,
    "target": targets.TargetEncoder,
    "woe": targets.WoEEncoder,
    "ratio": targets.ProbabilityRatioEncoder,
    "aggregate": aggregates.AggregateEncoder,
    "hashing": hashing.HashingEncoder,
    "text": hashing.TextHasher,
    "table": TableEncoder,
}
