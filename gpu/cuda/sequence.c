#include "gpu/cuda/sequence.h"

#include "support/array.h"

static flashstore_status copy_in(const sequence *self, void *gpu, const void *host, size_t size)
{
    if (size == 0)
        return FLASHSTORE_OK;
    return driver_check(cuda_driver.cuMemcpyHtoDAsync((CUdeviceptr)gpu, host, size, self->stream),
                        "copy to the GPU");
}

static flashstore_status copy_out(const sequence *self, void *host, const void *gpu, size_t size)
{
    if (size == 0)
        return FLASHSTORE_OK;
    return driver_check(cuda_driver.cuMemcpyDtoHAsync(host, (CUdeviceptr)gpu, size, self->stream),
                        "copy from the GPU");
}

static flashstore_status run(const sequence *self, kernel which, uint32_t warps, void *arguments)
{
    return launch(self->kernels, self->stream, which, warps, self->work->background_multiprocessors,
                  arguments);
}

/* For a small copy that would wait behind large ones on the copy engine. Both ends are whole quads.
 */
static flashstore_status copy_by_kernel(const sequence *self, void *to, const void *from,
                                        size_t size)
{
    copy_arguments copy = {to, from, (uint32_t)(size / sizeof(quad))};
    return run(self, KERNEL_COPY, (uint32_t)divide_up(copy.count, MOVE_THREADS), &copy);
}

/* The copy engines are busy with windows or, beside an encode, with other batches' bases. */
static bool avoids_copy_engines(const sequence *self, lane_task task)
{
    return task_has_pages(task) && (self->work->uses_windows || task == LANE_ENCODE) &&
           self->packed->host_mapped;
}

static flashstore_status upload_control(const sequence *self, lane_task task)
{
    const control *packed = self->packed;
    uint8_t *to = packed->gpu + packed->layout.id_key;
    size_t size = packed->layout.ids - packed->layout.id_key;
    return avoids_copy_engines(self, task) ? copy_by_kernel(self, to, packed->host_mapped, size)
                                           : copy_in(self, to, packed->host, size);
}

static flashstore_status download_results(const sequence *self, lane_task task)
{
    const control *packed = self->packed;
    const uint8_t *from = packed->gpu + packed->results;
    size_t size = packed->layout.end - packed->results;
    return avoids_copy_engines(self, task)
               ? copy_by_kernel(self, control_mapped(packed, packed->results), from, size)
               : copy_out(self, control_on_host(packed, packed->results), from, size);
}

static flashstore_status wipe_and_download(const sequence *self, lane_task task)
{
    const control *packed = self->packed;
    TRY(driver_check(
        cuda_driver.cuMemsetD8Async((CUdeviceptr)packed->gpu, 0, packed->results, self->stream),
        "wipe keys on the GPU"));
    return download_results(self, task);
}

static flashstore_status hash(const sequence *self)
{
    for (uint32_t first = 0; first < self->packed->input_count;) {
        hash_arguments arguments = control_hash_launch(self->packed, first);
        uint32_t warps = arguments.spans.unit_count / WARP_THREADS;
        if (arguments.table && self->packed->has_long_inputs) {
            hash_arguments recall = arguments;
            recall.only_recalls_long_pages = true;
            TRY(run(self, KERNEL_HASH, warps, &recall));
        }
        TRY(run(self, KERNEL_HASH, warps, &arguments));
        first += arguments.spans.item_count;
    }
    return FLASHSTORE_OK;
}

static flashstore_status prepare_keys(const sequence *self)
{
    prepare_arguments *prepare = &self->packed->prepare;
    return run(self, KERNEL_PREPARE, prepare->key_count * (GCM_POWERS / WARP_THREADS), prepare);
}

static flashstore_status cipher(const sequence *self)
{
    control *packed = self->packed;
    TRY(prepare_keys(self));
    return run(self, KERNEL_CIPHER, packed->cipher.segments.unit_count, &packed->cipher);
}

static flashstore_status record_done(const sequence *self)
{
    return driver_check(cuda_driver.cuEventRecord(self->done, self->stream),
                        "record the event that ends a batch");
}

static flashstore_status move_to_own_stream(sequence *self)
{
    if (self->stream == self->own_stream)
        return FLASHSTORE_OK;
    TRY(record_done(self));
    self->stream = self->own_stream;
    return driver_check(cuda_driver.cuStreamWaitEvent(self->stream, self->done, 0),
                        "order a transfer");
}

static flashstore_status queue_seal(sequence *self)
{
    control *packed = self->packed;
    TRY(run(self, KERNEL_GATHER, packed->move.tiles.unit_count, &packed->move));
    TRY(hash(self));
    TRY(cipher(self));
    sealed_part parts[MAX_BATCH_PARTS];
    for (sealed_part *part = parts, *end = parts + control_sealed_parts(packed, self->work, parts);
         part < end; part++) {
        TRY(run(self, KERNEL_CHECKSUM, part->whole.block_count, &part->whole));
        if (self->work->uses_windows)
            TRY(copy_out(self, part->rest_on_host, part->rest_on_gpu, part->rest_bytes));
    }
    /* The small transfer goes first. After the large one it would wait behind the next lane's, and
     * both lanes would finish together and leave the link idle. */
    TRY(wipe_and_download(self, LANE_SEAL));
    if (self->work->uses_windows)
        return FLASHSTORE_OK;
    TRY(move_to_own_stream(self));
    return copy_out(self, self->work->slot, packed->buffer, self->work->slot_bytes);
}

static flashstore_status queue_encode(const sequence *self)
{
    control *packed = self->packed;
    TRY(run(self, KERNEL_GATHER, packed->move.tiles.unit_count, &packed->move));
    TRY(hash(self));
    TRY(run(self, KERNEL_ENCODE, packed->coding.coded_count * CODING_WARPS, &packed->coding));
    return download_results(self, LANE_ENCODE);
}

static flashstore_status fetch_ciphertext(const sequence *self)
{
    const lane_batch *work = self->work;
    uint32_t sealed_count = self->packed->cipher.segments.item_count;
    if (sealed_count == 0 || work->uses_windows)
        return FLASHSTORE_OK;
    const batch_page *last = &work->pages[sealed_count - 1];
    uint32_t start = work->pages[0].offset;
    return copy_in(self, self->packed->buffer + start, work->slot + start,
                   last->offset + round_up(last->length, PAGE_ALIGNMENT) - start);
}

static flashstore_status queue_open(const sequence *self, bool decodes)
{
    move_arguments *move = &self->packed->move;
    TRY(fetch_ciphertext(self));
    TRY(cipher(self));
    coding_arguments *coding = &self->packed->coding;
    if (decodes)
        TRY(run(self, KERNEL_DECODE,
                coding->coded_count * CODING_WARPS + (coding->stored_count > 0), coding));
    TRY(hash(self));
    uint64_t warps = max_u64(move->tiles.unit_count, divide_up(move->page_count, WARP_THREADS));
    TRY(run(self, KERNEL_SCATTER, (uint32_t)warps, move));
    return wipe_and_download(self, LANE_OPEN);
}

static flashstore_status queue_task(sequence *self, lane_task task)
{
    TRY(upload_control(self, task));
    if (task == LANE_STAGE)
        return run(self, KERNEL_GATHER, self->packed->move.tiles.unit_count, &self->packed->move);
    if (task == LANE_SEAL)
        return queue_seal(self);
    if (task == LANE_ENCODE)
        return queue_encode(self);
    if (task_opens_slot(task))
        return queue_open(self, task == LANE_DECODE);
    /* A scan holds only the device's keys, which may stay until the lane is destroyed. A wipe is a
     * kernel too, and would delay this batch until the next lane's hashing has ended. */
    TRY(hash(self));
    return download_results(self, task);
}

static void list_control(const sequence *self, copy_list *copies, size_t from, size_t to)
{
    const control *packed = self->packed;
    copy_list_add(copies, control_on_host(packed, from), packed->gpu + from, to - from);
}

static void list_ciphertext(const sequence *self, copy_list *copies)
{
    const lane_batch *work = self->work;
    for (uint32_t i = 0; i < work->page_count; i++)
        copy_list_add(copies, work->places[i].ciphertext,
                      self->packed->buffer + work->pages[i].offset,
                      round_up(work->pages[i].length, PAGE_ALIGNMENT));
}

static flashstore_status wait_for(const sequence *self, CUevent event)
{
    return event ? driver_check(cuda_driver.cuStreamWaitEvent(self->stream, event, 0),
                                "follow a stream")
                 : FLASHSTORE_OK;
}

/* A small copy in the direction opposite to its batch would wait behind the large copies of other
 * batches. So, where they can, kernels read a seal's control memory and write statuses over the
 * link themselves. */
static flashstore_status upload_blocks(const sequence *self, copy_list *copies, bool new_keys)
{
    const control *packed = self->packed;
    size_t start = new_keys ? packed->layout.keys : packed->layout.inputs, end = packed->layout.ids;
    if (packed->cipher.sealing && packed->host_mapped)
        return copy_by_kernel(self, packed->gpu + start, control_mapped(packed, start),
                              end - start);
    list_control(self, copies, start, end);
    if (!packed->cipher.sealing)
        list_ciphertext(self, copies);
    return copy_list_queue(copies, true, self->stream);
}

/* Opening reports statuses alone: the right tag for a forged page must never leave the GPU. */
static flashstore_status download_blocks(const sequence *self, copy_list *copies)
{
    const control *packed = self->packed;
    if (packed->cipher.sealing) {
        list_control(self, copies, packed->layout.tags, packed->layout.ids);
        list_ciphertext(self, copies);
    } else if (!packed->host_mapped) {
        list_control(self, copies, packed->layout.statuses,
                     packed->layout.statuses + self->work->page_count * sizeof(uint32_t));
    }
    return copy_list_queue(copies, false, self->stream);
}

flashstore_status sequence_queue_blocks(const sequence *self, copy_list *copies, bool new_keys,
                                        CUevent after)
{
    control *packed = self->packed;
    TRY(upload_blocks(self, copies, new_keys));
    if (new_keys)
        TRY(prepare_keys(self));
    TRY(wait_for(self, after));
    TRY(run(self, packed->cipher.sealing ? KERNEL_SEAL_BLOCKS : KERNEL_OPEN_BLOCKS,
            packed->cipher.segments.unit_count, &packed->blocks));
    TRY(download_blocks(self, copies));
    return record_done(self);
}

flashstore_status sequence_queue(sequence *self, lane_task task)
{
    TRY(queue_task(self, task));
    return record_done(self);
}
