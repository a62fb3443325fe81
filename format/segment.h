/* The segments in which a catalog is stored. A new one takes in those before it that are not at
 * least twice its size, so a chain's length is logarithmic, and so is the number of times that an
 * entry is written. */
#ifndef FORMAT_SEGMENT_H
#define FORMAT_SEGMENT_H

#include "format/catalog.h"

/* How many segments should stay below one with all that is not yet committed. */
size_t segments_to_keep(const catalog *list);

/* Encodes a segment with all that the first `kept` do not say. */
void segment_encode(encoder *out, const catalog *list, size_t kept);

/* Reads the start of a segment. */
object_reference segment_decode_parent(decoder *in);

/* Reads what follows that. */
catalog_state segment_decode_state(decoder *in);

/* In place of the last: reads all that follows the parent, on top of the catalog's last segment,
 * which is that parent. On a failure the catalog is as it was. */
MUST_CHECK flashstore_status segment_apply(decoder *in, catalog *list,
                                           const object_reference *segment);

#endif
