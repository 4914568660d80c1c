"""A recording that has been checked against a joint map, and converted with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import JointMap


@dataclass(frozen=True, eq=False)
class ConvertedRecording(Recording):
    """It is a recording in the robot's units like any other, and it and its subsets need no converting again."""

    converted_with: JointMap | None = None
    converted_names: tuple[str, ...] = ()
    in_model_units: Mapping[Episode, Episode] = field(default_factory=dict)

    @staticmethod
    def of(recording: Recording, joint_map: JointMap) -> "ConvertedRecording":
        values = {part.name: getattr(recording, part.name) for part in fields(Recording)}
        in_model_units = dict(zip(recording.episodes, convert(recording, joint_map), strict=True))
        return ConvertedRecording(
            **values, converted_with=joint_map, converted_names=recording.names, in_model_units=in_model_units
        )


def convert(recording: Recording, joint_map: JointMap) -> list[Episode]:
    """The recording's episodes in the model's units, with the channels in the map's order."""
    if (
        isinstance(recording, ConvertedRecording)
        and recording.converted_with is joint_map
        and recording.converted_names == recording.names
        and all(episode in recording.in_model_units for episode in recording.episodes)
    ):
        return [recording.in_model_units[episode] for episode in recording.episodes]
    return joint_map.episodes(recording)
