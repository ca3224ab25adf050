"""Everything that a `TableEncoder` has learned, with its export, restore and merge."""

from streamenc.core.arrays import validate_array, validate_count
from streamenc.core.context import RecordContext
from streamenc.core.moments import restore_moments
from streamenc.core.names import InputName
from streamenc.core.types import State
from streamenc.operators.statistics import StatisticOperator
from streamenc.operators.table.config import TableConfig
from streamenc.operators.table.fields import DerivedField, FieldProfile, escape_field_name
from streamenc.operators.table.interactions import InteractionSelector


class TableState:
    """The registered fields and their interactions.

    A field is registered when it is first learned, so a transform leaves this state unchanged.

    Attributes:
        profiles: The raw fields, by escaped name.
        numeric_profiles: The profiles that have moments, in order of their first number.
        has_fixed_columns: Whether a raw field's columns exist from its first record on, rather than
            from its first number.
    """

    def __init__(self, config: TableConfig, has_fixed_columns: bool) -> None:
        self.config, self.has_fixed_columns = config, has_fixed_columns
        # Eviction keeps only half of a full table's categories.
        self.max_bins = min(config.max_bins, config.cumulative.retention.max_categories // 2)
        self.derived_fields: dict[str, DerivedField] = {}
        self.profiles: dict[str, FieldProfile] = {}
        self.numeric_profiles: list[FieldProfile] = []
        self.selector = InteractionSelector(config.interaction, self.derived_fields)

    def get_or_make_field(self, name: str) -> DerivedField:
        return self.derived_fields.get(name) or DerivedField(name, self.config)

    def get_or_make_profile(self, source: InputName) -> FieldProfile:
        return self.profiles.get(escape_field_name(source)) or FieldProfile(source, self.config)

    def register_field(self, field: DerivedField, record_index: int) -> None:
        if not field.is_registered:
            self.derived_fields[field.name], field.is_registered = field, True
            field.cumulative.outputs.first_record_index = record_index
            field.novelty.first_record_index = record_index
            if field.recent is not None:
                field.recent.outputs.first_record_index = record_index

    def register_profile(self, profile: FieldProfile, record_index: int) -> None:
        if not profile.is_registered:
            self.profiles[profile.name], profile.is_registered = profile, True
            profile.outputs.first_record_index = record_index

    def add_moments(
        self,
        profile: FieldProfile,
        record_index: int,
        weight: float,
        mean: float,
        squared_deviations: float,
    ) -> None:
        """Add one value, or the moments of many, to `profile`."""
        if weight and not profile.moments.weight:
            self.numeric_profiles.append(profile)
            if not self.has_fixed_columns:
                profile.outputs.first_record_index = record_index
        profile.moments.add(weight, mean, squared_deviations)

    def export_state(self) -> State:
        return {
            "facets": [
                {
                    "name": name,
                    "born": field.novelty.first_record_index,
                    "tables": [statistic.export_state() for statistic in field.get_statistics()],
                }
                for name, field in self.derived_fields.items()
            ],
            "crosses": self.selector.export_state(),
            "profiles": [
                {
                    "name": profile.source,
                    "kind": profile.inferred_type,
                    "born": profile.outputs.first_record_index,
                    "date_lead": profile.date_lead,
                    "is_ordered": profile.is_ordered,
                    "review": [profile.next_inference_weight, profile.max_key_count],
                }
                for profile in self.profiles.values()
            ],
            "numbers": [
                [profile.name, profile.moments.export_state()] for profile in self.numeric_profiles
            ],
        }

    def restore_state(self, state: State) -> None:
        for collection in self.derived_fields, self.profiles, self.numeric_profiles:
            collection.clear()
        for saved in state["facets"]:
            field = self.get_or_make_field(str(saved["name"]))
            self.register_field(field, validate_count(saved["born"]))
            for statistic, table in zip(field.get_statistics(), saved["tables"], strict=True):
                statistic.restore_state(table)
        self.selector.restore_state(state["crosses"])
        for saved in state["profiles"]:
            profile = self.get_or_make_profile(saved["name"])
            self.register_profile(profile, validate_count(saved["born"]))
            profile.inferred_type, profile.is_ordered = saved["kind"], bool(saved["is_ordered"])
            profile.next_inference_weight = validate_array(saved["review"], 2, 0)[0]
            profile.max_key_count = validate_count(saved["review"][1])
            date_lead = saved["date_lead"]
            profile.date_lead = validate_count(abs(date_lead)) * (1 if date_lead > 0 else -1)
        for name, moments in state["numbers"]:
            self.profiles[name].moments = restore_moments(moments)
            self.numeric_profiles.append(self.profiles[name])

    def merge_state(
        self, other: TableState, shift: float, context: RecordContext
    ) -> list[StatisticOperator]:
        """Add `other`, whose numeric fields must match, and return the operators to maintain."""
        operators = []
        for name, source_field in other.derived_fields.items():
            field = self.get_or_make_field(name)
            record_index = context.record_index + source_field.novelty.first_record_index
            self.register_field(field, record_index)
            statistics = zip(field.get_statistics(), source_field.get_statistics(), strict=True)
            for target, source in statistics:
                target.merge_state(source, shift, context)
            operators.append(field.cumulative)
        operators += self.selector.merge_state(other.selector, context)
        for source_profile in other.profiles.values():
            profile = self.get_or_make_profile(source_profile.source)
            record_index = context.record_index + source_profile.outputs.first_record_index
            self.register_profile(profile, record_index)
            profile.inferred_type = profile.inferred_type or source_profile.inferred_type
            profile.is_ordered = profile.is_ordered or source_profile.is_ordered
            profile.date_lead += source_profile.date_lead
            self.add_moments(profile, record_index, *source_profile.moments.export_state())
        return operators
