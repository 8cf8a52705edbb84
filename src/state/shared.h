/*
 * shared.h
 *	  What this node knows of its passes and processes, in shared memory.
 */
#ifndef BGV_SHARED_H
#define BGV_SHARED_H

#include "storage/latch.h"
#include "storage/lwlock.h"

#include "settings.h"
#include "state/finding.h"

/* Finished passes that are kept until the history table has them. */
#define BGV_RECENT_PASSES 256

/* Calls of verify_relation() that bgverify.relations remembers. */
#define BGV_RECENT_CHECKS 1024

typedef enum BgvOutcome
{
	BGV_OUTCOME_CLEAN,
	BGV_OUTCOME_FINDINGS,
	BGV_OUTCOME_INCOMPLETE,
	BGV_OUTCOMES
} BgvOutcome;

/* Why a pass runs, which decides what may hold it up. */
typedef enum BgvTrigger
{
	BGV_TRIGGER_SCHEDULE,
	BGV_TRIGGER_START_PASS, /* ignores "enabled" and the window */
	BGV_TRIGGER_CALLER,		/* verify_cluster() waits; ignores a pause too */
	BGV_TRIGGERS
} BgvTrigger;

/* The deep checks take one database at a time, in this order. */
typedef struct BgvDeepPosition
{
	Oid database;
	bool past_urgent; /* indexes with a changed collation are done */
	Oid relid;
	BlockNumber block;
} BgvDeepPosition;

typedef struct BgvPass
{
	int64 id; /* 0 if there is no such pass */
	BgvTrigger trigger;
	bool deep;
	bool ends_with_caller; /* an unthrottled verify_cluster() began it */
	TimestampTz started_at;
	TimestampTz finished_at;
	BgvOutcome outcome;

	/* Everything before this block has been read. */
	BgvFork position;
	BlockNumber position_block;
	BgvDeepPosition deep_position;

	int64 files;
	int64 pages_verified;
	int64 pages_from_cache;
	int64 pages_skipped;
	int64 pages_excluded;
	int64 suspects_dismissed;
	int64 deep_skipped; /* relations */
	int64 errors;
	int64 warnings;
	bool direct_refused;
	char omission[BGV_SENTENCE_SIZE]; /* a check that could not be made */
	char deep_missing[BGV_SENTENCE_SIZE];
	bool in_history;
} BgvPass;

/* The part that the state file keeps. */
typedef struct BgvPassState
{
	int64 id; /* random, and new for each copy of the data directory */
	TimestampTz created_at; /* or when checksums were turned on */
	bool lacked_checksums;	/* when the sweeper last started */
	bool paused;
	bool start_requested;
	int64 last_pass_id;
	TimestampTz last_started;
	TimestampTz last_complete;
	TimestampTz last_deep;
	int64 passes_finished;
	int64 pages_verified;
	char deep_missing[BGV_SENTENCE_SIZE];
	BgvPass current;
	BgvPass suspended; /* made way for verify_cluster() */
	BgvPass last;	   /* the last that was not cancelled */
	BgvPass recent[BGV_RECENT_PASSES];
} BgvPassState;

typedef enum BgvPhase
{
	BGV_PHASE_LISTING,
	BGV_PHASE_CATALOGS,
	BGV_PHASE_READING,
	BGV_PHASE_CONFIRMING,
	BGV_PHASE_DEEP
} BgvPhase;

typedef struct BgvReaderProgress
{
	int pid; /* 0 if this reader is not running */
	BgvPhase phase;
	BgvFork fork; /* its number is 0 unless a file is being read */
	uint32 segno;
} BgvReaderProgress;

typedef struct BgvProcess
{
	int pid;
	Latch *latch;
} BgvProcess;

/* Sessions that wait in verify_cluster(). */
typedef struct BgvCallers
{
	int waiting;
	int unthrottled;
	int deep;
	int64 wanted_pass; /* a pass with at least this id must run */
} BgvCallers;

/* A request to the reporter is done when its count has caught up. */
typedef struct BgvTickets
{
	int64 requested;
	int64 saved;
	int64 stored;
} BgvTickets;

typedef struct BgvRecentCheck
{
	BgvFork relation;
	TimestampTz at;
} BgvRecentCheck;

/* The part that starts afresh with the server. */
typedef struct BgvLive
{
	BgvProcess sweeper;
	BgvProcess reporter;
	bool started; /* a worker has run since the server started */
	TimestampTz heartbeat;
	int sweeper_failures; /* errors in a row, with no progress between */
	BgvCallers callers;
	BgvTickets tickets;
	int64 history_wakeups;

	BgvReaderProgress readers[BGV_MAX_READERS];
	int64 blks_total;
	int64 blks_scanned;
	double bytes_per_second;

	/* A session cannot reload in mid-statement, so it reads these. */
	int cost_limit;
	double cost_delay;

	char excluded[BGV_SENTENCE_SIZE];
	char state_damage[BGV_SENTENCE_SIZE]; /* until a pass has completed */
	char state_error[BGV_SENTENCE_SIZE];
	char webhook_error[BGV_SENTENCE_SIZE];
	char delivery_error[BGV_SENTENCE_SIZE];
	char history_error[BGV_SENTENCE_SIZE];
	int64 suspects_dismissed; /* by passes and by sessions */
	int64 alerts_pending;
	int evidence_pages;
} BgvLive;

typedef struct BgvShared
{
	LWLock *lock;
	pg_atomic_uint64 changes; /* of anything that the state file keeps */
	BgvPassState node;
	BgvLive live;
	uint64 checks_made;
	BgvRecentCheck checks[BGV_RECENT_CHECKS];
} BgvShared;

/* NULL unless the library was preloaded. */
extern BgvShared *bgv_shared;

/* Runs one statement under the lock.  It must not fail or wait. */
#define BGV_LOCKED(statement)                                                  \
	do                                                                         \
	{                                                                          \
		LWLockAcquire(bgv_shared->lock, LW_EXCLUSIVE);                         \
		statement;                                                             \
		LWLockRelease(bgv_shared->lock);                                       \
	} while (0)

extern void *bgv_shared_allocate(const char *name, Size size, Size zeroed);
extern void bgv_shared_init(LWLock *lock);
extern void bgv_process_attach(BgvProcess *process);
extern void bgv_process_wake(const BgvProcess *process);
extern bool bgv_heartbeat(void);
extern void bgv_state_changed(void);
extern void bgv_await_reporter(bool history_too);
extern void bgv_pass_columns(BgvRow *row, const BgvPass *pass);

#endif
