/*
 * narrow.h
 *	  Finishes a chunk whose asynchronous read has ended, however it did.
 */
#ifndef BGV_NARROW_H
#define BGV_NARROW_H

#include "storage/async.h"

extern void bgv_finish_read(BgvChunk *chunk, int fd, const BgvRequest *whole);

#endif
