/*
 * pipeline.h
 *	  Keeps several reads in flight, and hands them back in order.
 */
#ifndef BGV_PIPELINE_H
#define BGV_PIPELINE_H

#include "io/chunk.h"

typedef struct BgvRead
{
	BgvChunk chunk;
	int file;		   /* the caller's own number for it */
	double latency_ms; /* 0 if the kernel refused it */
} BgvRead;

extern bool bgv_pipeline_wants_more(void);
extern bool bgv_pipeline_has_room(void);
extern void bgv_pipeline_add(const BgvFork *fork, BlockNumber first, int count,
							 int file);
extern const BgvRead *bgv_pipeline_oldest(void);
extern BgvRead *bgv_pipeline_take(void);
extern void bgv_pipeline_discard(void);

#endif
