/*
 * replaced.c
 *	  Tells a relation that was dropped, emptied or computed again from one that
 *	  was copied, loss and all, into a new file.  Runs in rechecks, and in
 *	  sessions that give a relation a new file.
 *
 * The catalog keeps no trace of why a file was replaced.  So TRUNCATE, REFRESH
 * and the move of an index leave their transaction's ID in the finding, and the
 * recheck asks whether that committed.  A mark that is lost, as to a crash,
 * leaves a table's finding open.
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
	return !OidIsValid(finding->mark.copy) && has_committed(&finding->mark);
}

static void
set_mark(const BgvFinding *finding, Oid copy)
{
	BgvReplacementMark mark = {GetCurrentTransactionId(), copy};
	BgvFinding *stored = bgv_store_begin_edit(finding->id);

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
	int cursor = 0;

	while (OidIsValid(relid) && !RecoveryInProgress() &&
		   bgv_store_next(&cursor, belongs_to, &relid, &finding))
	{
		if (!was_emptied(&finding))
			set_mark(&finding, InvalidOid);
	}
}

/* The file that this command is moving the relation to, if it is. */
static Oid
file_in_new_tablespace(Oid relid)
{
	HeapTuple before = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	Oid number = InvalidOid;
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
		number = ((Form_pg_class) GETSTRUCT(after))->relfilenode;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return number;
}

/* SET TABLESPACE is the one way in which an index gets a new file unbuilt. */
void
bgv_note_alteration(Oid relid)
{
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_in(&cursor, MyDatabaseId, relid, &finding))
	{
		Oid copy = finding.names.relkind == RELKIND_INDEX
					   ? file_in_new_tablespace(relid)
					   : InvalidOid;

		if (OidIsValid(copy) && !was_emptied(&finding))
			set_mark(&finding, copy);
	}
}

static bool
exists(Oid relid)
{
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid));
}

/* "successor" is the relation's file now, or 0 if the relation has gone. */
static bool
left_nothing_behind(const BgvFinding *finding, Oid successor)
{
	const BgvNames *names = &finding->names;

	/* A rewrite can replace a TOAST table with another. */
	if (OidIsValid(names->relid) && !OidIsValid(successor) &&
		!(names->relkind == RELKIND_TOASTVALUE && exists(names->table_relid)))
		return true;
	if (was_emptied(finding) || finding->fork.fork != MAIN_FORKNUM ||
		!bgv_sources[finding->source].may_lose_rows)
		return true;
	if (names->relkind == RELKIND_INDEX &&
		!(finding->mark.copy == successor && has_committed(&finding->mark)))
		return true;
	if (finding->fate == BGV_FATE_REWRITTEN)
		return false;

	/* A standby's new file comes from the primary's, by way of WAL. */
	if (RecoveryInProgress())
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

	/* What this session sees may be its own work, and yet be rolled back. */
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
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
	else if (left_nothing_behind(finding, now.number))
		bgv_store_close(finding, BGV_CLOSED_DROPPED);
	else if (finding->fate != BGV_FATE_REWRITTEN)
	{
		finding->fate = BGV_FATE_REWRITTEN;
		finding->copy = BGV_COPY_NONE;
		bgv_store_update(finding);
	}
}
