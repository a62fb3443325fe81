"""What the tests' platform runs in place of SGLang's compiled kernels.

Where SGLang has a kernel in Triton, the interpreter runs that. Sparse attention has none, so it is
written here, over SGLang's own weights and pools.
"""

import contextlib
import sys

import torch
import triton.language
from sglang.kernels.fused_op import BaseFusedOp
from sglang.kernels.ops.attention.fla import chunk_delta_h, op
from sglang.kernels.ops.mamba import causal_conv1d_triton, mamba_state_scatter_triton
from sglang.kernels.ops.speculative import spec_tree
from sglang.srt.layers.attention.attention_registry import register_attention_backend
from sglang.srt.layers.attention.dsa.dsa_indexer import Indexer
from sglang.srt.layers.attention.torch_native_backend import TorchNativeAttnBackend
from sglang.srt.model_executor.forward_context import get_attn_backend
from sglang.srt.platforms import current_platform
from torch.overrides import TorchFunctionMode
from triton.runtime import autotuner, interpreter

check_in_triton = spec_tree.verify_tree_greedy_triton


def choose_tokens(indexer, x, q_lora, positions, forward_batch, layer_id, return_indices=True):
    """Adds the tokens' keys to the index, and returns the rows that each token attends to."""
    backend, width = get_attn_backend(), indexer.head_dim
    pool = backend.token_to_kv_pool
    pages, size = pool.get_index_k_with_scale_buffer(layer_id), pool.page_size
    keys = pages[:, : size * width].view(torch.float8_e4m3fn).unflatten(1, (size, width))
    scales = pages[:, size * width :].view(torch.float32)
    new, rows = indexer.wk(x)[0], forward_batch.out_cache_loc
    scale = new.abs().amax(1) / 448
    keys[rows // size, rows % size] = (new / scale[:, None]).to(keys.dtype)
    scales[rows // size, rows % size] = scale

    requests = forward_batch.req_pool_indices
    if forward_batch.forward_mode.is_extend():
        requests = requests.repeat_interleave(forward_batch.extend_seq_lens)
    rows = backend.req_to_token_pool.req_to_token[requests, : positions.max() + 1].long()
    known = (keys.float() * scales[..., None]).flatten(0, 1)[rows]
    scores = torch.einsum("tw,trw->tr", indexer.wq_b(q_lora)[0][:, :width], known)
    scores[torch.arange(rows.size(1)) > positions[:, None]] = -torch.inf
    best = scores.topk(min(indexer.index_topk, rows.size(1)))
    return rows.gather(1, best.indices).where(best.values.isfinite(), -1)


class SparseAttention(TorchNativeAttnBackend):
    def forward_extend(self, q, k, v, layer, forward_batch, *_, q_rope, k_rope, topk_indices, **__):
        q, k = torch.cat((q, q_rope), 2), torch.cat((k, k_rope), 2)
        latent = self.token_to_kv_pool.get_key_buffer(layer.layer_id)
        latent[forward_batch.out_cache_loc] = k.to(latent.dtype)
        chosen = latent[topk_indices, 0].to(q.dtype)
        scores = torch.einsum("thw,trw->thr", q, chosen) * layer.scaling
        weights = scores.masked_fill(topk_indices[:, None] < 0, -torch.inf).softmax(2)
        return (weights @ chosen[..., : layer.v_head_dim]).flatten(1)

    forward_decode = forward_extend


def with_boolean_mask(access, place):
    """The interpreter makes integers of a mask that a comparison of scalars has gone into."""

    def call(*arguments):
        return access(*arguments[:place], arguments[place].astype(bool), *arguments[place + 1 :])

    return call


def check_drafts(*, candidates, **others):
    """A drafter's own KV shows only in its drafts."""
    print("drafts", candidates.tolist(), flush=True)
    check_in_triton(candidates=candidates, **others)


class Step(int):
    """A compiled loop counts in tensors, and the interpreter in Python's integers."""

    def to(self, _):
        return self


class AsIfOnAGpu(TorchFunctionMode, contextlib.ContextDecorator):
    def __torch_function__(self, function, types, arguments=(), options=None):
        return function == torch.Tensor.is_cuda.__get__ or function(*arguments, **options or {})


def mend_the_interpreter():
    memory = interpreter._interpreter
    memory.load = with_boolean_mask(memory.load, 1)
    memory.store = with_boolean_mask(memory.store, 2)
    autotuner.Autotuner._bench = lambda *_, **__: [0.0]
    torch.cpu.device = contextlib.nullcontext
    chunk_delta_h.range = lambda *bounds: map(Step, range(*bounds))
    for name in ("fused_mamba_state_scatter_with_mask", "fused_conv_window_scatter_with_mask"):
        scatter = getattr(mamba_state_scatter_triton, name)
        setattr(mamba_state_scatter_triton, name, AsIfOnAGpu()(scatter))
    # It swaps Triton's functions while a kernel runs, which other names for them would miss.
    kernels = [each for name, each in sys.modules.items() if name.startswith(op.__package__)]
    for module in kernels:
        for name in vars(module).keys() & {"exp", "exp2", "log", "log2"}:
            setattr(module, name, lambda x, name=name: getattr(triton.language, name)(x))


def install(server_args):
    """The ranks have these only if they are forked."""
    mend_the_interpreter()
    key = current_platform.get_dispatch_key_name()
    convolution = type(causal_conv1d_triton._CAUSAL_CONV1D_OP)
    BaseFusedOp.register_oot_forward(convolution, convolution.forward_triton, key)
    spec_tree._is_xpu = True  # the one device for which it builds and checks drafts in Triton
    spec_tree.verify_tree_greedy_triton = check_drafts
    BaseFusedOp.register_oot_forward(Indexer, choose_tokens, key)
    register_attention_backend("dsa")(SparseAttention)
    if server_args.attention_backend == "dsa":
        torch.cuda.get_device_capability = lambda *_: (9, 0)  # SGLang chooses its defaults by this
