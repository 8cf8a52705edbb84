/*
 * async.h
 *	  Direct reads that never wait for a file's lock or its dirty pages.
 */
#ifndef BGV_ASYNC_H
#define BGV_ASYNC_H

#include <libaio.h>

#include "io/chunk.h"

/* Whole chunks in flight.  There is room for the parts of one more. */
#define BGV_MAX_READS 32

/* Must be static, as the kernel may hold it beyond an error. */
typedef struct BgvRequest
{
	struct iocb control; /* first, as the kernel hands back its address */
	const char *path;
	bool in_kernel;
	int start; /* its first page in the chunk */
	int count;
	long result; /* bytes, or a negated errno */
	double submitted_ms;
	double completed_ms;
} BgvRequest;

extern bool bgv_async_is_available(void);
extern void bgv_async_queue(BgvRequest *request, int fd, const BgvChunk *chunk,
							int start, int count);
extern void bgv_async_submit(void);
extern void bgv_async_await(BgvRequest *request);
extern double bgv_async_await_all(void);
extern void bgv_async_discard(void);

#endif
