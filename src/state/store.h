/*
 * store.h
 *	  This node's findings, in shared memory.
 */
#ifndef BGV_STORE_H
#define BGV_STORE_H

#include "shmem.h"
#include "state/finding.h"

/* Past this many open findings, those of one file are merged. */
#define BGV_MAX_SEPARATE 10000

/* Past this many, one finding stands for all further files. */
#define BGV_MAX_OPEN 11000

/* The rest hold closed findings until they are stored and announced. */
#define BGV_FINDING_SLOTS 12288

typedef struct BgvFindingCounts
{
	int open[BGV_SEVERITIES];
	int64 last_id;
	int64 changes;
} BgvFindingCounts;

typedef bool (*BgvFindingFilter)(const BgvFinding *finding,
								 const void *argument);

extern const BgvSharedArea bgv_store_area;

extern void bgv_store_restore(const BgvFinding *findings, int count,
							  int64 last_id);
extern BgvFindingCounts bgv_store_counts(void);

extern bool bgv_store_record(BgvFinding *finding);
extern void bgv_store_update(const BgvFinding *finding);
extern void bgv_store_rename(BgvFinding *finding, const BgvNames *names);
extern void bgv_store_expose_all(void);
extern void bgv_store_close(const BgvFinding *judged, BgvClosedReason reason);
extern void bgv_store_close_unseen(BgvSource source, const BgvFork *fork,
								   BgvSighting since);
extern BgvSighting bgv_store_now(void);
extern void bgv_store_forget(int64 id);

extern bool bgv_store_get(int64 id, BgvFinding *finding);
extern bool bgv_store_next(int *cursor, BgvFindingFilter filter,
						   const void *argument, BgvFinding *finding);
extern bool bgv_store_next_open(int *cursor, BgvFinding *finding);
extern bool bgv_store_next_of(int *cursor, const BgvFork *relation,
							  BgvFinding *finding);
extern bool bgv_store_next_in(int *cursor, Oid database, Oid relid,
							  BgvFinding *finding);
extern bool bgv_store_covers(const BgvFork *fork, BgvKind kind,
							 BlockNumber block);

extern bool bgv_store_covered(const BgvFork *fork, BlockNumber first, int count,
							  int64 except_id, bool *covered);
extern bool bgv_store_is_empty(void);

extern BgvFinding *bgv_store_begin_edit(int64 id);
extern void bgv_store_end_edit(BgvFinding *finding, bool users_see_it);

#endif
