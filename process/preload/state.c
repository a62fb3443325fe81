/* The calls that start the driver, make contexts and capture streams. */
#include "process/preload/agent.h"
#include "process/preload/blocks.h"
#include "process/preload/call.h"
#include "process/preload/contexts.h"
#include "process/preload/gate.h"
#include "process/preload/obstacles.h"

static CUresult start(call *self)
{
    CUresult result = call_driver(self);
    if (result == CUDA_SUCCESS)
        agent_start();
    return result;
}

static CUresult create_context(call *self)
{
    CUresult result = call_driver(self);
    if (result == CUDA_SUCCESS && !contexts_add(*(CUcontext *)self->words[0])) {
        blocks_lock();
        obstacles_add(UINT64_MAX, "too many CUDA contexts");
        blocks_unlock();
    }
    return result;
}

static CUresult destroy_context(call *self)
{
    contexts_remove((CUcontext)self->words[0]);
    return call_driver(self);
}

static CUresult begin_capture(call *self)
{
    CUresult result = call_driver(self);
    if (result == CUDA_SUCCESS)
        gate_begin_capture();
    return result;
}

static CUresult end_capture(call *self)
{
    CUresult result = call_driver(self);
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
        result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
        gate_end_capture();
    return result;
}

const hook state_hooks[] = {{"cuInit", start, false},
                            {"cuCtxCreate", create_context, false},
                            {"cuCtxDestroy", destroy_context, false},
                            {"cuStreamBeginCapture", begin_capture, false},
                            {"cuStreamBeginCaptureToGraph", begin_capture, false},
                            {"cuStreamEndCapture", end_capture, false},
                            {NULL, NULL, false}};
