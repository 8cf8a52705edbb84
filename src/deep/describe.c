/*
 * describe.c
 *	  The first step of a check.  A relation that the catalogs do not describe
 *	  is a finding, as no query can use it either.  Runs in a visitor or a
 *	  session.
 *
 * DDL makes the same errors for a moment, but holds its locks until everyone
 * can see all that it did.  So only an error under those locks counts.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/syscache.h"

#include "db/locks.h"
#include "db/owner.h"
#include "db/transaction.h"
#include "deep/check.h"
#include "state/store.h"
#include "text.h"
#include "wait.h"

#define UNLOCKED_TRIES 2
#define RETRY_MS 20

typedef struct Description
{
	Oid relid;
	Oid locked; /* the last culprit, if it and the table are to be locked */
} Description;

static bool
describe_step(BgvCheck *check, void *state)
{
	const Description *description = state;
	MemoryContext callers_memory;

	check->culprit = InvalidOid;
	if (OidIsValid(description->locked) && (!bgv_try_lock(description->relid) ||
											!bgv_try_lock(description->locked)))
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg_internal("the relation is locked"));
	callers_memory = MemoryContextSwitchTo(check->memory);
	check->table = bgv_table_describe(description->relid, &check->culprit);
	MemoryContextSwitchTo(callers_memory);
	return true;
}

/* Leaves the subject as it is if the relation has no row in pg_class. */
static bool
name_step(BgvCheck *check, void *state)
{
	BgvSubject *subject = state;
	HeapTuple tuple =
		SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(check->culprit));

	if (tuple == NULL)
		return true;
	subject->file.fork = bgv_class_fork((Form_pg_class) GETSTRUCT(tuple));
	bgv_class_names((Form_pg_class) GETSTRUCT(tuple), &subject->names);
	return true;
}

static void
name_subject(BgvCheck *check, Oid relid, BgvSubject *subject)
{
	bool finished;

	check->culprit = relid;
	(void) bgv_try_step(check, subject, name_step, subject, &finished);
}

static BgvDeepOutcome
report(BgvCheck *check, BgvSubject subject, Oid culprit)
{
	BgvFinding finding;

	name_subject(check, culprit, &subject);
	if (!OidIsValid(subject.file.fork.number))
		return BGV_DEEP_ERROR;
	bgv_finding_init(&finding, BGV_KIND_CATALOG, BGV_SOURCE_DEEP,
					 &subject.file.fork, InvalidBlockNumber,
					 InvalidBlockNumber);
	finding.names = subject.names;
	BGV_PRINT_TEXT(finding.detail, "the relation cannot be opened: %s",
				   check->run->error);
	bgv_store_record(&finding);
	return BGV_DEEP_DAMAGED;
}

/*
 * Sets check->table, which stays NULL if there is nothing to check.  With any
 * other outcome than complete, "subject" names the table as well as it can.
 */
BgvDeepOutcome
bgv_describe_or_report(BgvCheck *check, Oid relid, BgvSubject *subject)
{
	Description description = {relid};
	double started = bgv_clock_ms();
	BgvDeepOutcome outcome = check->run->given_up;
	Oid culprit = InvalidOid;

	*subject = (BgvSubject){.names.relid = relid};
	for (int failures = 1; outcome == BGV_DEEP_COMPLETE; failures++)
	{
		bool finished;
		ErrorData *error = bgv_try_step(check, subject, describe_step,
										&description, &finished);

		if (error == NULL)
			return BGV_DEEP_COMPLETE;
		culprit = check->culprit;
		BGV_COPY_TEXT(check->run->error, error->message);
		if (bgv_clock_ms() - started > check->run->patience_ms)
			outcome = BGV_DEEP_BUSY;
		if (bgv_error_is_transient(error))
			bgv_wait_fully(BGV_WAIT_RETRY, RETRY_MS);
		else if (failures < UNLOCKED_TRIES)
			continue;

		/* A bad page of a catalog is one finding, not one for each table. */
		else if (error->sqlerrcode != ERRCODE_INTERNAL_ERROR ||
				 !OidIsValid(culprit))
			outcome = BGV_DEEP_ERROR;
		else if (culprit == description.locked)
			outcome = BGV_DEEP_DAMAGED;
		else
			description.locked = culprit;
	}
	name_subject(check, relid, subject);
	return outcome == BGV_DEEP_DAMAGED ? report(check, *subject, culprit)
									   : outcome;
}
