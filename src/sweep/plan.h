/*
 * plan.h
 *	  The files that a pass will read, and how far it has come.
 */
#ifndef BGV_PLAN_H
#define BGV_PLAN_H

#include "port/atomics.h"
#include "storage/spin.h"

#include "io/walk.h"
#include "state/ledger.h"
#include "sweep/confirm.h"

#define BGV_NO_POSITION PG_UINT64_MAX

typedef struct BgvPlanFile
{
	/* Its name and size now, and what earlier passes know of it. */
	BgvLedgerRecord known;

	uint64 position;	  /* blocks to read before this file */
	BlockNumber data_end; /* as this pass finds it */

	Oid relid; /* its committed owner, once the catalog has said */
	BgvRules rules;
	bool left_out;
	bool in_ledger; /* "known" now holds what this pass saw */

	/* That of the file which "known" tells of, until the two are vetted. */
	uint32 recorded_identity;

	bool lacks_tail;   /* what is known of blocks past its end must be kept */
	bool write_failed; /* some of its fingerprints were not stored */
} BgvPlanFile;

typedef struct BgvTally
{
	int64 pages_verified;
	int64 pages_from_cache;
	int64 suspects_dismissed;
	bool direct_refused;
} BgvTally;

/* Holds no pointer, so that it can live in dynamic shared memory. */
typedef struct BgvPlan
{
	XLogRecPtr lsn; /* a checkpoint's redo pointer from before any read */
	FullTransactionId horizon; /* the oldest that was running then */
	uint64 start;			   /* where this run of the pass began */
	pg_atomic_uint64 cursor;   /* the first block that nobody has claimed */

	/* For each reader, a position at or before all that it has in hand. */
	pg_atomic_uint64 claimed[BGV_MAX_READERS];

	uint32 generation; /* of the fingerprint file */
	bool
		is_partial; /* only some groups are read; see bgv_plan_make_partial() */
	bool may_write; /* a session's plan only compares */

	slock_t mutex; /* for the following, and what readers note in a file */
	BgvTally tally;
	XLogRecPtr newest_lsn; /* of all that the fingerprints tell of */
	bool needs_sync;
	bool met_damage; /* in the ledger or the fingerprints */
	int write_error;

	volatile bool closed; /* readers should stop */
	bool shared_surveyed; /* the shared catalogs have their rules */
	int count;

	/* One more than "count": the last has only its position. */
	BgvPlanFile files[FLEXIBLE_ARRAY_MEMBER];
} BgvPlan;

typedef bool (*BgvLeaveOut)(const BgvSegment *segment);

extern void bgv_list_missing_files(BgvListing *listing,
								   const BgvFork *relation);
extern Size bgv_plan_size(const BgvListing *listing);
extern void bgv_plan_init(BgvPlan *plan, const BgvListing *listing,
						  BgvLeaveOut leave_out);
extern int bgv_plan_find(const BgvPlan *plan, const BgvFork *fork,
						 uint32 segno);
extern int bgv_plan_file_at(const BgvPlan *plan, uint64 position);
extern void bgv_plan_start_at(BgvPlan *plan, const BgvFork *fork,
							  BlockNumber block);
extern uint64 bgv_plan_done(BgvPlan *plan);
extern BgvTally bgv_plan_take_tally(BgvPlan *plan);
extern void bgv_plan_make_partial(BgvPlan *plan);
extern void bgv_plan_enter_group(BgvPlanFile *file, BlockNumber first,
								 BlockNumber end);
extern int bgv_plan_save_ledger(BgvPlan *plan);

static inline uint64
bgv_plan_end(const BgvPlan *plan)
{
	return plan->files[plan->count].position;
}

static inline const BgvFork *
bgv_plan_fork(const BgvPlan *plan, int file)
{
	return &plan->files[file].known.segment.fork;
}

static inline BlockNumber
bgv_plan_block(const BgvPlanFile *file, uint64 position)
{
	return bgv_segment_start(&file->known.segment) +
		   (BlockNumber) (position - file->position);
}

/* The ledger has witnesses of this file, which does not exist. */
static inline bool
bgv_plan_is_missing(const BgvPlanFile *file)
{
	return file->known.segment.blocks == 0 &&
		   file->known.segment.identity == BGV_ANY_IDENTITY;
}

/* Every change to such a file's pages is logged, and its owner is committed. */
static inline bool
bgv_plan_has_fingerprints(const BgvPlanFile *file)
{
	return file->rules.logged && file->known.segment.fork.fork == MAIN_FORKNUM;
}

#endif
