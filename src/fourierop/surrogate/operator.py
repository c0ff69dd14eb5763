"""The whole differentiable model, from physical inputs to physical outputs."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn

from fourierop.batch import Batch
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.models import kinds, network_class
from fourierop.models.network import Network
from fourierop.physics.envelope import Envelope, coordinate_names
from fourierop.physics.walls import Wall
from fourierop.schema import Schema
from fourierop.surrogate.decoder import Decoder, extreme, head
from fourierop.surrogate.encoder import Encoder, Span
from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.process import GaussianProcess
from fourierop.surrogate.scale import Scale


class Operator(nn.Module):
    """Encoder, then any of a linear part, a Gaussian process and a network side by side, then each output's decoder."""

    def __init__(
        self,
        grid: Grid,
        encoder: Encoder,
        decoders: Mapping[str, Decoder],
        linear: LinearPart | None = None,
        network: Network | None = None,
        process: GaussianProcess | None = None,
    ) -> None:
        super().__init__()
        self.grid, self.encoder, self.schema, self.decoders = grid, encoder, encoder.schema, dict(decoders)
        self.linear, self.network, self.process = linear, network, process
        names = [*coordinate_names(self.schema, grid), *["t"] * self.schema.time, *self.schema.params]
        self.envelopes = {name: Envelope(d.envelope, names) for name, d in decoders.items() if d.envelope is not None}
        self.widths = [len(decoder.scale.size) for decoder in decoders.values()]
        self._double = any(decoder.scale.needs_double for decoder in decoders.values())
        self.register_buffer(
            "anchor", torch.zeros(0, dtype=torch.float32), persistent=False
        )  # follows `to`, and so tells the dtype
        self.anchor: Tensor

    @property
    def uses_network(self) -> bool:
        """One whose gains are all zero is only kept as a start for more training."""
        return self.network is not None and any(decoder.gain for decoder in self.decoders.values())

    def forward(self, batch: Batch) -> Batch:
        """One pass: the batch with its outputs, which have `ahead` frames."""
        return batch._replace(outputs=self.decode(batch, *self._parts(batch)))

    def residuals(self, example: Batch) -> Tensor:
        """(sample, *points, channel): what a further part would have to give, for one pass to meet the truth."""
        pieces = []
        for name, summed in self._sums(example, *self._parts(example)).items():
            decoder = self.decoders[name]
            left = example.masked(decoder.working.transformed(example.outputs[name]) - summed)
            pieces.append(0 * left if decoder.extreme else left / decoder.working.sizes(left))
        return channels_of(pieces, example.grid)

    def _parts(self, batch: Batch) -> tuple[dict[str, Tensor | float], Tensor | None, Tensor | None]:
        bases, fields, units = self.encode(batch)
        linear = self._closed_form(fields, units, batch.grid)
        learned = None
        if self.network is not None:
            learned = self.network(*self.encoder.for_network(batch, fields, units), batch.grid).to(fields.dtype)
        elif linear is None:
            linear = fields.new_zeros(*fields.shape[:-1], self.schema.out_channels)
        return bases, linear, learned

    def _closed_form(self, fields: Tensor, units: Tensor | None, grid: Grid) -> Tensor | None:
        parts = [part for part in (self.linear, self.process) if part is not None]
        # bfloat16's rounding would exceed what they leave.
        exact = (
            torch.autocast(fields.device.type, enabled=False)
            if torch.is_autocast_enabled(fields.device.type)
            else nullcontext()
        )
        with exact:
            answers = [part(fields, units, grid) for part in parts]
        return sum(answers[1:], answers[0]) if answers else None

    def encode(self, batch: Batch) -> tuple[dict[str, Tensor | float], Tensor, Tensor | None]:
        """Each output's base, the standardised fields, and the scalars within their spans."""
        bases = {name: decoder.base(batch) for name, decoder in self.decoders.items()}
        return bases, self.encoder.fields(batch, bases, self.anchor.dtype), self.encoder.units(batch)

    def decode(
        self, batch: Batch, bases: Mapping[str, Tensor | float], linear: Tensor | None, learned: Tensor | None
    ) -> dict[str, Tensor]:
        learning = learned is not None and learned.requires_grad and any(p.requires_grad for p in self.parameters())
        outputs = {
            name: self.decoders[name].physical(summed, bases[name], self._latest(batch, name), batch, learning)
            for name, summed in self._sums(batch, bases, linear, learned).items()
        }
        for name, decoder in self.decoders.items():
            if decoder.extreme:
                outputs[name] = extreme(batch._replace(outputs=outputs), *decoder.extreme)
        return outputs

    def _latest(self, batch: Batch, name: str) -> Tensor | None:
        return batch.inputs[name][:, -1:] if name in self.schema.states else None

    def _sums(
        self, batch: Batch, bases: Mapping[str, Tensor | float], linear: Tensor | None, learned: Tensor | None
    ) -> dict[str, Tensor]:
        schema, outputs = self.schema, {}
        double = self._double or any(batch.inputs[name].dtype == torch.float64 for name in schema.fields)
        parts, rests = ({} if each is None else self.split(each) for each in (linear, learned))
        for name, decoder in self.decoders.items():
            part = parts.get(name)
            if (rest := rests.get(name)) is not None:
                rest = rest * decoder.factor(batch, self.envelopes.get(name), rest)
                part = rest if part is None else part + rest
            assert part is not None
            part = head(schema.outputs[name].support, part, batch)
            outputs[name] = decoder.summed(
                part.double() if double else part, bases[name], self._latest(batch, name), batch
            )
        return outputs

    def split(self, channels: Tensor) -> dict[str, Tensor]:
        """A network's (sample, *points, channel) as each output's (sample, frame, *points, channel)."""
        ahead = self.schema.ahead
        frames = channels.unflatten(-1, (ahead, -1)).movedim(-2, 1) if ahead > 1 else channels[:, None]
        pieces = frames.split(self.widths, dim=-1) if len(self.widths) > 1 else [frames]
        return dict(zip(self.decoders, pieces, strict=True))

    def standardised(self, changes: Mapping[str, Tensor], grid: Grid) -> Tensor:
        """Changes of one pass's outputs as channels, each over its physical size."""
        pieces = [changes[name] / decoder.scale.sizes(changes[name]) for name, decoder in self.decoders.items()]
        return channels_of(pieces, grid)

    def settings(self) -> dict[str, Any]:
        """All but the weights, as values that JSON can hold."""
        if self.network is not None and kinds().get(getattr(self.network, "kind", "")) is not type(self.network):
            raise InputError(
                f"A file holds no code, so it could not rebuild a {type(self.network).__name__}. Give that class its "
                "own `kind`, and enter it in fourierop.models.NETWORKS wherever the model is saved or loaded."
            )
        return {
            "grid": self.grid.to_json(),
            "encoder": asdict(self.encoder),
            "decoders": {name: asdict(decoder) for name, decoder in self.decoders.items()},
            "linear": None if self.linear is None else self.linear.settings,
            "process": None if self.process is None else self.process.settings,
            "network": None if self.network is None else {"kind": self.network.kind, **self.network.settings},
        }

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        grid, said = Grid.from_json(settings["grid"]), settings["encoder"]
        parts: dict[str, Any] = {k: {n: Scale.from_json(s) for n, s in said[k].items()} for k in ("scales", "lifted")}
        parts |= {"schema": Schema.from_json(said["schema"]), "spans": [Span(**span) for span in said["spans"]]}
        decoders = {name: _decoder(each) for name, each in settings["decoders"].items()}
        linear = settings["linear"] and LinearPart(grid, **settings["linear"])
        arguments = dict(settings["network"] or {})
        network = network_class(arguments.pop("kind"))(grid, **arguments) if arguments else None
        process = settings.get("process") and GaussianProcess(grid, **settings["process"])
        return cls(grid, Encoder(**said | parts), decoders, linear, network, process)


def channels_of(outputs: Sequence[Tensor], grid: Grid) -> Tensor:
    """The inverse of `Operator.split`. An output is repeated along the axes that it lacks."""
    return torch.cat([each.expand(-1, -1, *grid.shape, -1) for each in outputs], -1).movedim(1, -2).flatten(-2)


def _decoder(said: dict[str, Any]) -> Decoder:
    parts: dict[str, Any] = {key: Scale.from_json(said[key]) for key in ("scale", "logged") if said.get(key)}
    parts["walls"] = tuple(map(_wall, said["walls"]))
    return Decoder(**said | parts)


def _wall(said: Mapping[str, Any]) -> Wall:
    return Wall(**{**said, "parts": tuple(said.get("parts", ()))})
