/*
 * batch.h
 *	  The blocks that a primary repairs in one step.
 */
#ifndef BGV_BATCH_H
#define BGV_BATCH_H

#include "judge/copies.h"
#include "remedy/hold.h"
#include "remedy/peers.h"
#include "remedy/walscan.h"

typedef enum BgvPlanned
{
	BGV_LEAVE_ALONE,
	BGV_FROM_MEMORY,
	BGV_WANTED, /* from a peer */
	BGV_FETCHED,
	BGV_PAST_END,
	BGV_WRITTEN
} BgvPlanned;

typedef struct BgvBatchPage
{
	BgvPlanned plan;
	BgvBadPage bad;
	const char *objection; /* to the copy in memory */
	bool may_be_blank;
	bool may_be_past_end;

	/* Once it is fetched. */
	BgvPeer *giver;
	XLogRecPtr as_of;
} BgvBatchPage;

typedef struct BgvBatch
{
	BlockNumber first;
	int count;
	BgvWitness witness;
	BgvBatchPage pages[BGV_CHUNK_PAGES];
	PGAlignedBlock good[BGV_CHUNK_PAGES];
} BgvBatch;

/* Where a repair gets its pages. */
typedef struct BgvSupply
{
	BgvPeers *peers;
	XLogRecPtr found_at; /* a peer must have replayed this far */
	BgvWalScan scan;
} BgvSupply;

/* fetch.c */
extern bool bgv_fetch(BgvSupply *supply, const BgvOwner *owner,
					  BgvBatch *batch);

/* install.c */
extern const char *bgv_segments_objection(const BgvFork *fork,
										  BlockNumber block, bool is_new);
extern bool bgv_buffer_is_damage(const BgvBadPage *bad, const char *buffer);
extern const char *bgv_absent_buffer_objection(const BgvBadPage *bad,
											   const char *buffer,
											   BgvBufferState state);
extern const char *bgv_install(const BgvHold *hold, BgvBatch *batch,
							   BlockNumber *block);
extern void bgv_write_out(const BgvFork *fork, BlockNumber first, int count);

#endif
