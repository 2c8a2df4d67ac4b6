"""Local embeddings, fused with the scores of words."""

import os
import sqlite3
from collections.abc import Mapping
from functools import cache
from typing import Any

from holdall.errors import HoldallError, needs_extra
from holdall.search.cache import cache_folder
from holdall.search.index import progress
from holdall.search.query import Filter

with needs_extra("semantic"):
    import numpy as np

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_BATCH = 16
_WEIGHT = 0.8
"""What the nearest passage gains, where the best match of words has 1."""


def fuse(db: sqlite3.Connection, query: str, only: Filter, scores: Mapping[int, float], limit: int) -> dict[int, float]:
    name = os.environ.get("HOLDALL_EMBEDDING_MODEL") or DEFAULT_MODEL
    model = _load(name)
    select, values = only.select()
    _embed_new(db, name, select, values)
    asked = _unit(next(iter(model.query_embed(query))))
    rows = db.execute(f"SELECT id, vector FROM vectors WHERE model = ? AND id IN ({select})", [name, *values])
    near: dict[int, float] = {}
    while batch := rows.fetchmany(4096):
        ids, vectors = zip(*batch, strict=True)
        matrix = np.frombuffer(b"".join(vectors), np.int8).reshape(len(ids), -1)
        near.update(zip(ids, (matrix.astype(np.float32) @ asked).tolist(), strict=True))
    nearest = sorted(near, key=near.__getitem__, reverse=True)[:limit]
    best = max(scores.values(), default=0) or 1
    fused = {number: score / best for number, score in scores.items()}
    for number in nearest:
        floor, top = near[nearest[-1]], near[nearest[0]]
        fused[number] = fused.get(number, 0) + _WEIGHT * ((near[number] - floor) / (top - floor or 1)) ** 2
    return fused


def _embed_new(db: sqlite3.Connection, name: str, select: str, values: list[str]) -> None:
    missing = db.execute(
        f"SELECT id FROM passages WHERE id IN ({select} AND NOT EXISTS"
        " (SELECT 1 FROM vectors v WHERE v.id = p.id AND model = ?)) ORDER BY length(text)",  # like lengths pad least
        [*values, name],
    ).fetchall()
    starts = range(0, len(missing), _BATCH)
    for start in progress(starts, len(starts), "Embedding"):
        batch = missing[start : start + _BATCH]
        labelled = "SELECT iif(speaker != role, speaker || ': ', '') || text FROM passages WHERE id = ?"
        vectors = _load(name).passage_embed([db.execute(labelled, row).fetchone()[0] for row in batch])
        for (number,), vector in zip(batch, vectors, strict=True):
            packed = np.round(_unit(vector) * 127).astype(np.int8).tobytes()
            db.execute("INSERT INTO vectors VALUES (?, ?, ?)", [number, name, packed])
        db.commit()


def _unit(vector: Any) -> Any:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


@cache
def _load(name: str) -> Any:
    """One of fastembed's models, or any hub repository or folder with onnx/model.onnx and mean pooling."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needs_extra("semantic"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

    folder = os.path.expanduser(name)
    local = {"specific_model_path": folder} if os.path.isdir(folder) else {}
    try:
        if name.lower() not in (known["model"].lower() for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
        return TextEmbedding(name, cache_dir=str(cache_folder() / "models"), **local)  # type: ignore[arg-type]
    except Exception as error:  # the hub client, the tokenizer and ONNX Runtime share no base class
        raise HoldallError(
            f"The embedding model {name} did not load: {error} Name another, or a folder, in HOLDALL_EMBEDDING_MODEL."
        ) from error
