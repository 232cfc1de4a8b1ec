"""A table as the tensors of a dataset's file."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import Texts
from backpropd.store.blobs.tensors import Tensors
from backpropd.tables.frame import Frame
from backpropd.tables.packed_texts import PackedTexts, packed


def tensors_of(frame: Frame) -> Tensors:
    fields = np.frombuffer(pb.Signature(inputs=frame.fields).SerializeToString(), np.uint8)
    tensors = {"fields": fields, "numbers": frame.numbers, "codes": frame.codes}
    for index, field in enumerate(frame.fields):
        if field.name in frame.texts:
            codes, levels = frame.texts[field.name]
            texts = packed(levels)
            tensors |= dict(zip(_text_tensors(index), (codes, texts.utf8, texts.offsets), strict=True))
    return tensors


def frame_of(tensors: Tensors) -> Frame:
    fields = pb.Signature.FromString(tensors["fields"].tobytes()).inputs
    texts = {}
    for index, field in enumerate(fields):
        codes, utf8, offsets = _text_tensors(index)
        if codes in tensors:
            texts[field.name] = Texts(tensors[codes], PackedTexts(tensors[utf8], tensors[offsets]))
    return Frame(list(fields), tensors["numbers"], tensors["codes"], texts)


def _text_tensors(index: int) -> list[str]:
    return [f"texts.{index}.{part}" for part in ("codes", "utf8", "offsets")]
