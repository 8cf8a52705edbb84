/*
 * unasked.c
 *	  Decides which findings to repair without being asked, and when to give
 *	  up.  Runs in the healer; every repair notes here what it has mended.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "remedy/repair.h"
#include "remedy/unasked.h"
#include "state/store.h"
#include "wait.h"

#define REMEMBERED_REPAIRS 4096

/* Each pause is twice the last, so the tries span about an hour. */
#define MAX_TRIES 12
#define FIRST_PAUSE_MS 2000.0

typedef struct Repaired
{
	BgvFork fork;
	BlockNumber first;
	BlockNumber last;
	int64 last_id; /* later findings are of later damage */
} Repaired;

typedef struct Shared
{
	int64 count;
	Repaired ring[REMEMBERED_REPAIRS];
} Shared;

typedef struct Tries
{
	int64 id;
	int count;
	double not_before_ms;
} Tries;

static Shared *shared;
static LWLock *lock;
static HTAB *tries_by_id;

static void
attach(void *memory, LWLock *area_lock)
{
	shared = memory;
	lock = area_lock;
}

const BgvSharedArea bgv_repaired_area = {"bgverify repairs", sizeof(Shared),
										 offsetof(Shared, ring), attach};

static Repaired
blocks_of(const BgvFinding *finding)
{
	return BlockNumberIsValid(finding->first)
			   ? (Repaired){finding->fork, finding->first, finding->last}
			   : (Repaired){finding->fork, 0, RELSEG_SIZE - 1};
}

void
bgv_note_repaired(const BgvFinding *finding)
{
	Repaired repaired = blocks_of(finding);

	repaired.last_id = bgv_store_counts().last_id;
	BGV_LOCKED(lock,
			   shared->ring[shared->count++ % REMEMBERED_REPAIRS] = repaired);
}

static bool
is_relapse(const BgvFinding *finding)
{
	Repaired now = blocks_of(finding);
	bool found = false;

	LWLockAcquire(lock, LW_SHARED);
	for (int i = 0; i < Min(shared->count, REMEMBERED_REPAIRS) && !found; i++)
	{
		const Repaired *earlier = &shared->ring[i];

		found = earlier->last_id < finding->id &&
				bgv_fork_compare(&earlier->fork, &now.fork) == 0 &&
				earlier->first <= now.last && now.first <= earlier->last;
	}
	LWLockRelease(lock);
	return found;
}

typedef struct Attempt
{
	const BgvFinding *finding;
	bool repaired;
	char detail[16 * BGV_SENTENCE_SIZE];
} Attempt;

static void
try_repair(void *argument)
{
	Attempt *attempt = argument;
	const char *detail;

	attempt->repaired =
		bgv_repair(attempt->finding, bgv_settings.peers, false, &detail);
	BGV_COPY_TEXT(attempt->detail, detail);
}

static void
consider(const BgvFinding *finding, Tries *tries)
{
	Attempt attempt = {finding};
	ErrorData *error;

	if (is_relapse(finding))
	{
		tries->count = MAX_TRIES;
		ereport(
			WARNING,
			errmsg("bgverify leaves finding " INT64_FORMAT " open",
				   finding->id),
			errdetail(
				"Its pages were repaired before and are damaged again, so the storage is failing."));
		return;
	}
	if ((error = bgv_run_in_transaction(try_repair, &attempt)) != NULL)
		BGV_COPY_TEXT(attempt.detail, error->message);
	tries->not_before_ms =
		bgv_clock_ms() + FIRST_PAUSE_MS * (1 << tries->count);
	tries->count++;
	if (attempt.repaired)
		ereport(LOG,
				errmsg("bgverify repaired finding " INT64_FORMAT, finding->id),
				errdetail("%s", attempt.detail));
	else if (tries->count == 1 || tries->count == MAX_TRIES)
		ereport(LOG,
				errmsg("bgverify could not repair finding " INT64_FORMAT
					   ", and %s",
					   finding->id,
					   tries->count == 1 ? "will try again" : "gives up"),
				errdetail("%s", attempt.detail));
}

static void
forget_closed(void)
{
	HASH_SEQ_STATUS scan;
	const Tries *tries;
	BgvFinding finding;

	hash_seq_init(&scan, tries_by_id);
	while ((tries = hash_seq_search(&scan)) != NULL)
	{
		if (!bgv_store_get(tries->id, &finding) ||
			!bgv_finding_is_open(&finding))
			(void) hash_search(tries_by_id, &tries->id, HASH_REMOVE, NULL);
	}
}

/* The alert comes first, since the disk is suspect whatever the repair does. */
static bool
is_candidate(const BgvFinding *finding, const void *unused)
{
	return bgv_finding_is_open(finding) && finding->alert_id != 0 &&
		   bgv_sources[finding->source].about_pages &&
		   finding->fork.fork == MAIN_FORKNUM;
}

/* Makes the tries that are due.  None of them asks for a checkpoint. */
void
bgv_repair_unasked(void)
{
	BgvFinding finding;
	int cursor = 0;

	if (tries_by_id == NULL)
		tries_by_id = hash_create(
			"bgverify tries", 64,
			&(HASHCTL){.keysize = sizeof(int64), .entrysize = sizeof(Tries)},
			HASH_ELEM | HASH_BLOBS);
	if (hash_get_num_entries(tries_by_id) > 2 * BGV_FINDING_SLOTS)
		forget_closed();
	while (bgv_settings.auto_repair && !bgv_store_is_empty() &&
		   bgv_store_next(&cursor, is_candidate, NULL, &finding))
	{
		bool found;
		Tries *tries =
			hash_search(tries_by_id, &finding.id, HASH_ENTER, &found);

		if (!found)
			*tries = (Tries){finding.id};
		if (tries->count < MAX_TRIES && bgv_clock_ms() >= tries->not_before_ms)
			consider(&finding, tries);
		bgv_handle_interrupts();
	}
}
