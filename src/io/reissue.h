/*
 * reissue.h
 *	  Finishes a chunk whose asynchronous read has ended, however it did.
 */
#ifndef BGV_REISSUE_H
#define BGV_REISSUE_H

#include "io/async.h"

extern bool bgv_file_has_writer(const BgvChunk *chunk, int fd);
extern void bgv_finish_read(BgvChunk *chunk, int fd, const BgvRequest *whole);

#endif
