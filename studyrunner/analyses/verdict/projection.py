"""A low-rank oblique projection at each of several sites: the edit that learned interchange fits.

It follows distributed alignment search (Geiger et al. 2023), with one subspace for each site and all of them
edited in the same pass, because later layers read the context again and would undo a single edit.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from studyrunner.analyses.statistics.moments import deviation
from studyrunner.models.hooks import Edit

COMPONENTS = 128  # of a site, at most
SHRINKAGE = 0.2  # of the mean variance, added to each before whitening: faint directions are slow to fit
DORMANT = 1e-3  # of the mean variance; a direction below this does not vary on the data
MAX_RANK = 16
SPARE = 3  # directions beyond the intermediates' own, as a network's code for them is seldom exactly linear


@dataclass(frozen=True)
class Projection:
    """For each site, directions that are `read` (unit, rank) and directions that are written (rank, unit).

    Reading what was written gives it back, so an edited site reads as its donor does.
    """

    read: Mapping[str, Tensor]
    write: Mapping[str, Tensor]

    def edits(self, donors: Mapping[str, Tensor]) -> dict[str, Edit]:
        """Edits that give the newest positions of each site the coordinates of `donors` (sample, position, unit)."""

        def edit_of(site: str) -> Edit:
            def edit(value: Tensor) -> Tensor:
                donor, read, write = (part[site].to(value) for part in (donors, self.read, self.write))
                shift = (donor - value[:, -donor.shape[1] :]) @ read @ write
                return value + functional.pad(shift, (0, 0, value.shape[1] - shift.shape[1], 0))

            return edit

        return {site: edit_of(site) for site in self.read}

    def coordinates(self, states: Mapping[str, Tensor]) -> Tensor:
        """What all the sites' subspaces hold, side by side: (sample, position, site x rank)."""
        return torch.cat([states[site].double() @ read.double() for site, read in self.read.items()], 2)


def centred_rows(values: Tensor) -> Tensor:
    """(sample, position, column) as rows in float64, about each position's own mean."""
    values = values.double()
    return (values - values.mean(0)).flatten(0, 1)


def regress(x: Tensor, y: Tensor, ridge: float = 1e-6) -> Tensor:
    """The weights (column of x, column of y) of ridge regression on centred rows, at any scale of x."""
    scale = deviation(x).clamp(min=1e-150)
    z = x / scale
    gram = z.T @ z / len(z) + ridge * torch.eye(z.shape[1], dtype=z.dtype)
    return torch.linalg.solve(gram, z.T @ y / len(z)) / scale[:, None]


def _whitening(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Maps into a site's whitened components (unit, component), and back (component, unit).

    Dormant directions are left out. An edit along one could steer the output by a path that the model
    itself never takes (Makelov et al. 2023).
    """
    spread = deviation(rows)
    varying = spread[spread > 1e-6 * spread.max()]
    unit = spread.clamp(min=0.3 * float(varying.median()) if len(varying) else 1.0)
    variances, axes = torch.linalg.eigh((rows / unit).T @ (rows / unit) / len(rows))
    keep = (variances >= DORMANT * variances.mean()).nonzero()[-COMPONENTS:, 0]
    lengths = (variances[keep] + SHRINKAGE * variances.mean()).sqrt().clamp(min=1e-30)
    return axes[:, keep] / lengths / unit[:, None], (axes[:, keep] * lengths * unit[:, None]).T


def varying_directions(rows: Tensor) -> int:
    """How many directions of a site's centred rows an edit can use."""
    return _whitening(rows)[0].shape[1]


def _first_guess(
    rows: Tensor, basis: tuple[Tensor, Tensor], targets: Tensor, inputs: Tensor, samples: int, rank: int
) -> tuple[Tensor, Tensor]:
    """Directions to read (component, rank) and to write (rank, unit), from regressions on a site's rows.

    The first read the targets, and write them so as to leave the inputs as they are. The spare ones are
    those that vary most between windows and least within one, as an inferred quantity does.
    """
    into, back = basis
    white = rows @ into
    own = torch.linalg.svd(regress(white, targets, ridge=1e-3), full_matrices=False).U[:, :rank]
    known = torch.cat([white @ own, inputs], 1)
    weights = regress(known, rows, ridge=1e-10)
    between = (white - known @ weights @ into).unflatten(0, (samples, -1)).mean(1)
    between = between - between @ own @ own.T
    # Subtracting the first directions' projector puts them last among the eigenvectors.
    spare = torch.linalg.eigh(between.T @ between / samples - own @ own.T).eigenvectors.flip(1)
    spare = spare[:, : rank - own.shape[1]]
    return torch.cat([own, spare], 1), torch.cat([weights[: own.shape[1]], spare.T @ back])


class LearnableProjection:
    """A projection's parameters, in each site's whitened components and stacked as (site, component, rank).

    `states` are the sites' values (sample, position, unit). `targets` and `inputs` are (sample, position,
    column): the intermediates, and the newest observations. The rank is that of the targets, plus up to
    `spare`. A site with fewer components than that has a lower rank, and its other columns stay zero.
    """

    def __init__(self, states: Mapping[str, Tensor], targets: Tensor, inputs: Tensor, spare: int) -> None:
        rows = {site: centred_rows(value) for site, value in states.items()}
        bases = {site: _whitening(value) for site, value in rows.items()}
        sizes = [into.shape[1] for into, _ in bases.values()]
        widest = max(value.shape[1] for value in rows.values())
        count = targets.shape[2]
        rank = min(count + spare, max(count, widest // 3), MAX_RANK, max(sizes))
        y = centred_rows(targets)
        y = y / y.std(0, correction=0).clamp(min=1e-150)
        reads, writes, faint = [], [], []
        for site, (into, back) in bases.items():
            own = min(rank, into.shape[1])
            read, write = _first_guess(rows[site], (into, back), y, centred_rows(inputs), len(targets), own)
            reads.append(read)
            writes.append((write @ into).T)
            faint.append(write - write @ into @ back)

        def stacked(parts: list[Tensor], shape: tuple[int, int]) -> Tensor:
            padded = [functional.pad(p, (0, shape[1] - p.shape[1], 0, shape[0] - p.shape[0])) for p in parts]
            return torch.stack(padded).float()

        self.widths = {site: value.shape[1] for site, value in rows.items()}
        self.into = stacked([into for into, _ in bases.values()], (widest, max(sizes)))
        self.back = stacked([back for _, back in bases.values()], (max(sizes), widest))
        self.exists = stacked([torch.ones(size, min(size, rank)) for size in sizes], (max(sizes), rank))
        self.unused = torch.diag_embed(1 - self.exists[:, 0])  # keeps a lower rank's Gram matrix invertible
        # The intermediates' own small part in the dormant directions is kept, but nothing can be learned there.
        self.faint = stacked(faint, (rank, widest))
        self.read, self.write = (
            stacked(side, (max(sizes), rank)).requires_grad_() for side in (reads, writes)
        )

    def projection(self) -> Projection:
        """The projection that the parameters now stand for; differentiable by them."""
        return self._of(self.read, self.write)

    def random(self, generator: torch.Generator) -> Projection:
        """An orthogonal projection of the same rank onto random directions, as a control."""
        directions = torch.randn(self.read.shape, generator=generator)
        return self._of(directions, torch.zeros_like(directions))

    def _of(self, read: Tensor, write: Tensor) -> Projection:
        read, write = read * self.exists, write * self.exists
        # Whatever `write` holds along the read directions is replaced by what makes this a projection.
        dual = torch.linalg.solve_ex(read.mT @ read + self.unused, read.mT).result
        write = write.mT + dual - write.mT @ read @ dual
        reads, writes = (self.into @ read).unbind(), (write @ self.back + self.faint).unbind()
        sites = list(enumerate(self.widths.items()))
        return Projection(
            {site: reads[index][:width] for index, (site, width) in sites},
            {site: writes[index][:, :width] for index, (site, width) in sites},
        )
