/*
 * replaced.c
 *	  Tells a relation that was dropped, emptied or computed again from one that
 *	  was copied, loss and all, into a new file.  Runs in rechecks, and in
 *	  sessions that give a relation a new file.
 *
 * The catalog keeps no trace of why a file was replaced.  So TRUNCATE, REFRESH
 * and SET TABLESPACE leave their transaction's ID in the finding, and the
 * recheck asks whether that committed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "db/owner.h"
#include "judge/orphans.h"
#include "judge/replaced.h"
#include "judge/restored.h"
#include "state/changes.h"
#include "state/store.h"

/* An ID whose status the commit log no longer has, or never had, is a no. */
static bool
has_committed(const BgvReplacementMark *mark)
{
	TransactionId next = ReadNextTransactionId();
	bool committed;

	if (!TransactionIdIsNormal(mark->xid))
		return false;
	LWLockAcquire(XactTruncationLock, LW_SHARED);
	committed =
		TransactionIdPrecedes(mark->xid, next) &&
		!TransactionIdPrecedes(mark->xid, TransamVariables->oldestClogXid) &&
		TransactionIdDidCommit(mark->xid);
	LWLockRelease(XactTruncationLock);
	return committed;
}

static bool
was_emptied(const BgvFinding *finding)
{
	return !OidIsValid(finding->mark.number) && has_committed(&finding->mark);
}

/* SET TABLESPACE copies block for block, so the finding moves with its file. */
static bool
follow_move(BgvFinding *finding)
{
	const BgvReplacementMark *mark = &finding->mark;

	if (!OidIsValid(mark->number) || mark->number == finding->fork.number ||
		finding->fate == BGV_FATE_REWRITTEN || !has_committed(mark))
		return false;
	finding->fork.tablespace = mark->tablespace;
	finding->fork.number = mark->number;
	bgv_store_update(finding);
	return true;
}

/* The mark that it replaces may have committed, and no recheck have seen it. */
static void
set_mark(BgvFinding *finding, BgvFork copy)
{
	BgvReplacementMark mark = {GetCurrentTransactionId(), copy.tablespace,
							   copy.number};
	BgvFinding *stored;

	if (was_emptied(finding))
		return;
	(void) follow_move(finding);
	stored = bgv_store_begin_edit(finding->id);
	if (stored != NULL)
		stored->mark = mark;
	bgv_store_end_edit(stored, false);
}

static bool
belongs_to(const BgvFinding *finding, const void *argument)
{
	Oid relid = *(const Oid *) argument;

	return bgv_finding_is_open(finding) &&
		   finding->fork.database == MyDatabaseId &&
		   (finding->names.relid == relid ||
			finding->names.table_relid == relid);
}

/* If the current subtransaction commits, the relation keeps none of its rows.
 */
void
bgv_note_emptying(Oid relid)
{
	BgvFinding finding;
	bool marked = false;
	int cursor = 0;

	while (OidIsValid(relid) && !RecoveryInProgress() &&
		   bgv_store_next(&cursor, belongs_to, &relid, &finding))
	{
		set_mark(&finding, (BgvFork){0});
		marked = true;
	}

	/* A crash just after the commit must not lose the marks. */
	if (marked)
		bgv_await_reporter(false);
}

/* The file that this command is moving the relation to, if it is. */
static BgvFork
file_in_new_tablespace(Oid relid)
{
	HeapTuple before = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	BgvFork copy = {0};
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple after;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, SnapshotSelf, 1,
							  &key);
	after = systable_getnext(scan);
	if (before != NULL && after != NULL &&
		((Form_pg_class) GETSTRUCT(before))->reltablespace !=
			((Form_pg_class) GETSTRUCT(after))->reltablespace)
		copy = bgv_class_fork((Form_pg_class) GETSTRUCT(after));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return copy;
}

void
bgv_note_alteration(Oid relid)
{
	BgvFinding finding;
	int cursor = 0;
	BgvFork copy = bgv_store_next_in(&cursor, MyDatabaseId, relid, &finding)
					   ? file_in_new_tablespace(relid)
					   : (BgvFork){0};

	if (!OidIsValid(copy.number))
		return;
	do
		set_mark(&finding, copy);
	while (bgv_store_next_in(&cursor, MyDatabaseId, relid, &finding));
	bgv_await_reporter(false);
}

static bool
exists(Oid relid)
{
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid));
}

static bool
left_nothing_behind(const BgvFinding *finding, bool relation_exists)
{
	const BgvNames *names = &finding->names;

	/* A rewrite can replace a TOAST table with another. */
	if (OidIsValid(names->relid) && !relation_exists &&
		!(names->relkind == RELKIND_TOASTVALUE && exists(names->table_relid)))
		return true;

	/* Apart from a move, an index gets a new file only by being built. */
	if (was_emptied(finding) || names->relkind == RELKIND_INDEX ||
		finding->fork.fork != MAIN_FORKNUM ||
		!bgv_sources[finding->source].may_lose_rows)
		return true;
	if (finding->fate == BGV_FATE_REWRITTEN)
		return false;

	/* A standby's new file comes from the primary's, by way of WAL. */
	if (bgv_only_redo_has_written(finding))
		return true;

	/* The rewrite would have failed, unless it read the good copy. */
	return finding->fate == BGV_FATE_ON_DISK && finding->had_copy &&
		   bgv_damage_stayed_out(finding);
}

/* For a finding whose file no relation uses.  Needs a transaction. */
void
bgv_follow_relation(BgvFinding *finding)
{
	HeapTuple tuple =
		SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(finding->names.relid));
	BgvFork now = tuple != NULL
					  ? bgv_class_fork((Form_pg_class) GETSTRUCT(tuple))
					  : (BgvFork){0};

	/* What a writing session sees may be its own work, and be rolled back. */
	if (follow_move(finding) ||
		TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;

	/* ALTER DATABASE ... SET TABLESPACE copies each file under its number. */
	if (now.number == finding->fork.number &&
		now.tablespace != finding->fork.tablespace &&
		finding->fate != BGV_FATE_REWRITTEN)
	{
		finding->fork.tablespace = now.tablespace;
		bgv_store_update(finding);
	}
	else if (tuple == NULL && finding->fate != BGV_FATE_REWRITTEN &&
			 bgv_relation_bytes(&finding->fork) > 0)
	{
		/* A drop removes the file.  With its owner gone, the catalog lost it.
		 */
		if (!OidIsValid(finding->names.relid))
			bgv_store_close(finding, BGV_CLOSED_DROPPED);
	}
	else if (left_nothing_behind(finding, tuple != NULL))
		bgv_store_close(finding, BGV_CLOSED_DROPPED);
	else if (finding->fate != BGV_FATE_REWRITTEN)
	{
		finding->fate = BGV_FATE_REWRITTEN;
		finding->copy = BGV_COPY_NONE;
		bgv_store_update(finding);
	}
}
