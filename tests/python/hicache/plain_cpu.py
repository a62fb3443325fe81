"""A platform plug-in on which SGLang computes with PyTorch's own operators.

Its CPU platform needs kernels that are published only as source, for AVX-512 and AMX.
"""

import time

import torch
from sglang.srt.platforms.cpu import CpuSRTPlatform
from sglang.srt.platforms.device_mixin import PlatformEnum
from sglang.srt.platforms.interface import PlatformCapabilities
from torch.overrides import TorchFunctionMode


class Unpinned(TorchFunctionMode):
    """SGLang's code for adapters pins memory, which takes a GPU's driver."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.Tensor.pin_memory:
            return arguments[0]
        options = {name: value for name, value in (options or {}).items() if name != "pin_memory"}
        return function(*arguments, **options)


def slow_to_fail(function):
    """Gives the other ranks the time to send a token, if nothing holds them back."""

    def call(*arguments):
        try:
            return function(*arguments)
        except Exception:
            time.sleep(3)
            raise

    return call


class PlainCpu(CpuSRTPlatform):
    _enum = PlatformEnum.OOT
    capabilities = PlatformCapabilities()

    def get_default_attention_backend(self):
        return "torch_native"

    def get_default_speculative_draft_attention_backend(self, algorithm):
        return "triton"

    def supports_speculative_algorithm(self, algorithm):
        return True

    def supports_speculative_draft_attention_backend(self, algorithm, backend):
        return True

    def support_mamba_cache_extra_buffer(self):
        return True

    def apply_server_args_defaults(self, server_args):
        import stand_ins

        stand_ins.install(server_args)

    def post_load_model(self, model):
        from sglang.srt.mem_cache.pool_host import base
        from sglang.srt.models.deepseek_common import attention_backend_handler as handlers

        from flashstore.sglang._slots import Slots

        Slots.check_loads = slow_to_fail(Slots.check_loads)
        # Or a pool of 2 MB would need 10 GiB free.
        base.HICACHE_HOST_MEMORY_RESERVE_BYTES = 0
        # By default a first prefill expands MLA's vectors, which torch_native then fails to use.
        method = handlers.AttnForwardMethod.MLA
        handlers.AttentionBackendRegistry.register("torch_native", lambda *_: method)
        Unpinned().__enter__()


def activate():
    return f"{__name__}.PlainCpu"
