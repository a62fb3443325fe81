import pytest
import torch
from vllm.v1 import kv_cache_interface as interface
from vllm.v1.kv_cache_layout import KVCacheLayout
from vllm_layouts import SHAPES

LAYERS, BLOCKS = 3, 5


def test_every_order_of_axes_is_tested():
    assert {shape.order for shape in SHAPES.values()} == KVCacheLayout.__members__.keys()


@pytest.mark.parametrize("name", SHAPES)
def test_the_tensors_of_the_transfer_tests_are_laid_out_as_vllms(name):
    shape = SHAPES[name]
    is_mla = name.startswith("MLA")
    spec = (interface.MLAAttentionSpec if is_mla else interface.AttentionSpec)(
        block_size=shape.tokens,
        num_kv_heads=shape.heads,
        head_size=shape.content if is_mla else shape.content // 2,
        dtype=shape.dtype,
        page_size_padded=shape.padded_bytes or None,
    )
    layout, (raw, ours) = KVCacheLayout[shape.order], shape.allocate(LAYERS, BLOCKS, "cpu")
    strides = interface.compute_layout_strides(spec, BLOCKS, LAYERS, layout)
    placement = interface.KVCacheTensor(raw.numel(), list(ours), *strides[:2])
    theirs = interface.create_kv_cache_views(
        raw.view(torch.int8), spec, BLOCKS, layout, placement, shape.tokens // shape.kernel_blocks
    )

    def facts(view):
        return view.data_ptr(), view.dtype, view.shape, view.squeeze().stride()

    assert raw.numel() == LAYERS * BLOCKS * spec.page_size_bytes
    assert list(map(facts, ours.values())) == list(map(facts, theirs))
