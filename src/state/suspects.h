/*
 * suspects.h
 *	  What looks like damage, and waits to be examined under a lock.  The
 *	  values of these enums are stored in the state file.
 */
#ifndef BGV_SUSPECTS_H
#define BGV_SUSPECTS_H

#include "access/xlogdefs.h"

#include "clock.h"
#include "io/relfile.h"
#include "shmem.h"

#define BGV_MAX_SUSPECTS 4096

/* As a least LSN, this asks only that a page has been logged at all. */
#define BGV_ANY_LSN ((XLogRecPtr) 1)

typedef enum BgvSuspicion
{
	BGV_SUSPECT_PAGES,	  /* bad on their face, or older than their buffers */
	BGV_SUSPECT_ZEROS,	  /* zero, where there should be data */
	BGV_SUSPECT_TAIL,	  /* the file should reach further */
	BGV_SUSPECT_SEGMENTS, /* one is missing or has the wrong size */
	BGV_SUSPECT_ORPHAN,
	BGV_SUSPECT_STALE, /* older than its last record in the WAL */
	BGV_SUSPICIONS
} BgvSuspicion;

/* Why the last look left it undecided. */
typedef enum BgvHoldup
{
	BGV_HOLDUP_NONE,
	BGV_HOLDUP_BUSY,		/* a lock, a write, or no worker slot */
	BGV_HOLDUP_CHECKPOINT,	/* its buffer is dirty */
	BGV_HOLDUP_TRANSACTIONS /* one may yet commit as its owner */
} BgvHoldup;

typedef struct BgvSuspect
{
	int64 serial;
	BgvSuspicion suspicion;
	BgvFork fork;
	BlockNumber first;
	BlockNumber last;

	/* If valid, a pass saw this relation's data there after this position. */
	XLogRecPtr seen_lsn;
	Oid seen_relid;

	/* If valid, the WAL shows that the pages are there, and no older. */
	XLogRecPtr least_lsn;

	BgvHoldup holdup;
	XLogRecPtr dirty_at;   /* for BGV_HOLDUP_CHECKPOINT */
	TransactionId horizon; /* for an orphan, or to go with seen_lsn */
	BgvSteadyTime raised_at;
	BgvSteadyTime not_before;
} BgvSuspect;

typedef struct BgvSuspects BgvSuspects;

extern const BgvSharedArea bgv_suspects_area;

extern BgvSuspects *bgv_pass_suspects(void);
extern void bgv_suspects_restore(const BgvSuspect *saved, int count);
extern BgvSuspects *bgv_suspects_private(void);
extern void bgv_suspects_add(BgvSuspects *queue, const BgvSuspect *suspect);
extern int bgv_suspects_copy(BgvSuspects *queue, BgvSuspect *items);
extern void bgv_suspects_settle(BgvSuspects *queue, const BgvSuspect *suspect);
extern bool bgv_suspect_is_due(const BgvSuspect *suspect, BgvSteadyTime now);
extern void bgv_suspects_hurry(BgvSuspects *queue);
extern int64 bgv_suspects_take_skipped(BgvSuspects *queue);
extern bool bgv_suspects_unsettled(BgvSuspects *queue);

extern int bgv_suspects_count(const BgvSuspects *queue);
extern void bgv_suspects_hand_over(const BgvSuspects *queue);

static inline bool
bgv_suspects_crowded(const BgvSuspects *queue)
{
	return bgv_suspects_count(queue) >= BGV_MAX_SUSPECTS / 2;
}

#endif
