"""The keys of a tile that let sizes leave a remainder, and deal tiles to instances in waves."""

from dataclasses import replace

from comet_sim.formats.mapping.context import Context
from comet_sim.formats.values import Table
from comet_sim.spec.mapping import Tile


def with_dealing(tile: Tile, table: Table, context: Context) -> Tile:
    """The tile, with those of the keys that its table has."""
    deal = tuple(dict.fromkeys(map(context.dimension, table.items("deal"))))
    tile = replace(
        tile,
        deal=deal,
        band=_sizes(table, "band", context),
        pair=context.dimension(table["pair"]) if "pair" in table else "",
        tile_size=_sizes(table, "tile_size", context),
        multicast=table.flag("multicast", True),
    )
    if "instances" in table:
        given = table["instances"]
        tile = replace(tile, instances=context.constants.integer(given.text(), given))
    for key in ("instances", "multicast"):
        if key in table and tile.temporal:
            cause = f"`{key}` is a key of spatial tiles, but this one is temporal"
            raise table[key].error(cause, "Move it to the spatial tile of that level.")
    if deal and not tile.temporal:
        cause = "`deal` is a key of temporal tiles, but this one is spatial"
        raise table["deal"].error(cause, "Deal in a temporal tile above; give `instances` here.")
    for key in ("deal", "tile_size"):
        if key in table and tile.step:
            raise table[key].error(f"a leaf cannot have `{key}`", "Move it to a tile further up.")
    for key, dims in (("band", tile.band), ("pair", (tile.pair,) if tile.pair else ())):
        for dim in dims:
            if dim not in deal:
                cause = f"`{key}` names {dim}, which this tile does not deal"
                raise table[key].error(cause, f"List {dim} under `deal`.")
    return tile


def _sizes(table: Table, key: str, context: Context) -> dict[str, int]:
    return context.extents(table[key]) if key in table else {}
