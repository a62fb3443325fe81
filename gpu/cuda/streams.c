#include "gpu/cuda/streams.h"

#include "gpu/cuda/cuda_device.h"

/* Makes the stream's own context current, which for a default stream is the current one. */
static flashstore_status enter_stream(CUstream stream, driver_visit *visit)
{
    CUcontext context;
    TRY(driver_check(cuda_driver.cuStreamGetCtx(stream, &context), "use that stream"));
    TRY(driver_check(driver_enter(context, visit), "use that stream's GPU"));
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    flashstore_status status =
        driver_check(cuda_driver.cuStreamIsCapturing(stream, &capture), "use that stream");
    if (status == FLASHSTORE_OK && capture != CU_STREAM_CAPTURE_STATUS_NONE)
        status =
            FAIL(FLASHSTORE_INVALID,
                 "the stream is being captured into a graph, so its work has yet to be launched");
    if (status != FLASHSTORE_OK)
        driver_leave(visit);
    return status;
}

/* An event of its own each time: one that was kept would have to be of the stream's context. */
static flashstore_status record_event(CUstream stream, unsigned flags, CUevent *event)
{
    driver_visit visit;
    TRY(enter_stream(stream, &visit));
    CUresult result = cuda_driver.cuEventCreate(event, flags | CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS &&
        (result = cuda_driver.cuEventRecord(*event, stream)) != CUDA_SUCCESS)
        cuda_driver.cuEventDestroy(*event);
    driver_leave(&visit);
    return driver_check(result, "note how far a stream has come");
}

flashstore_status cuda_follow(device *base, void *stream)
{
    cuda_device *self = (cuda_device *)base;
    driver_visit visit;
    TRY(cuda_device_enter(self, &visit));
    CUevent event = NULL;
    flashstore_status status = record_event(stream, 0, &event);
    if (status == FLASHSTORE_OK) {
        status =
            driver_check(cuda_driver.cuStreamWaitEvent(self->streams[STREAM_FOLLOWER], event, 0),
                         "follow a stream");
        cuda_driver.cuEventDestroy(event);
    }
    driver_leave(&visit);
    return status;
}

/* Through an event, because waiting for the stream itself would spin. */
static flashstore_status sleep_until_idle(CUstream stream)
{
    CUevent event = NULL;
    TRY(record_event(stream, CU_EVENT_BLOCKING_SYNC, &event));
    CUresult result = cuda_driver.cuEventSynchronize(event);
    cuda_driver.cuEventDestroy(event);
    return driver_check(result, "wait for the writes that were marked");
}

flashstore_status cuda_catch_up(device *base)
{
    cuda_device *self = (cuda_device *)base;
    driver_visit visit;
    TRY(cuda_device_enter(self, &visit));
    CUstream follower = self->streams[STREAM_FOLLOWER];
    flashstore_status status = cuda_driver.cuStreamQuery(follower) == CUDA_SUCCESS
                                   ? FLASHSTORE_OK
                                   : sleep_until_idle(follower);
    driver_leave(&visit);
    return status;
}

flashstore_status cuda_fetch(device *base, uint64_t address, size_t size, void *copy, bool clear)
{
    cuda_device *self = (cuda_device *)base;
    driver_visit visit;
    TRY(cuda_device_enter(self, &visit));
    CUstream stream = self->streams[STREAM_ERRANDS];
    CUresult result = cuda_driver.cuMemcpyDtoHAsync(copy, address, size, stream);
    if (result == CUDA_SUCCESS && clear)
        result = cuda_driver.cuMemsetD8Async(address, 0, size, stream);
    CUresult waited = cuda_driver.cuStreamSynchronize(stream);
    driver_leave(&visit);
    return driver_check(result == CUDA_SUCCESS ? waited : result, "read a bitmap from the GPU");
}

flashstore_status cuda_wait_for_stream(void *stream)
{
    const char *action = "wait for the application's work on the GPU";
    if (!driver_in_process())
        return stream ? FAIL(FLASHSTORE_INVALID, "a stream was given, but CUDA is not in use")
                      : FLASHSTORE_OK;
    if (!stream) {
        CUcontext current = NULL;
        if (cuda_driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS || !current)
            return FLASHSTORE_OK;
        return driver_check(cuda_driver.cuCtxSynchronize(), action);
    }
    driver_visit visit;
    TRY(enter_stream(stream, &visit));
    CUresult result = cuda_driver.cuStreamSynchronize(stream);
    driver_leave(&visit);
    return driver_check(result, action);
}
