/*
 * locks.c
 *	  Keeps bgverify's brief relation locks from failing a NOWAIT command.  Runs
 *	  in visitors, and in every session.
 *
 * Healthy data can look suspect, so now and then a lock is taken on a table
 * that is merely busy.  Whoever does so first takes a "gate" of the database,
 * for the rest of the transaction.  A NOWAIT command takes the gate in a mode
 * that conflicts with that and not with itself, and waits the moment out there.
 */
#include "postgres.h"

#include "nodes/parsenodes.h"
#include "storage/lmgr.h"

#include "compat.h"
#include "db/locks.h"
#include "wait.h"

/* SQL's advisory locks have 1 or 2 in this field. */
#define GATE_LOCK_KIND 0xB68

#define CHECK_MODE ShareLock
#define COMMAND_MODE RowExclusiveLock

/* A command is through in no time.  A check is too, unless a disk hangs. */
#define CHECK_PATIENCE_MS 10
#define COMMAND_PATIENCE_MS 1000

static LOCKTAG
gate(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, GATE_LOCK_KIND);
	return tag;
}

/* Polls, as waiting in the lock's queue could not be bounded. */
static bool
take_gate(LOCKMODE mode, double patience_ms)
{
	LOCKTAG tag = gate();
	double started = bgv_clock_ms();

	while (LockAcquire(&tag, mode, false, true) == LOCKACQUIRE_NOT_AVAIL)
	{
		if (bgv_clock_ms() - started > patience_ms)
			return false;
		bgv_wait_exactly(BGV_WAIT_RETRY, 0.2);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

/* Ask before locking a relation, in a transaction that is about to end. */
bool
bgv_locks_are_welcome(void)
{
	return take_gate(CHECK_MODE, CHECK_PATIENCE_MS);
}

/* Never waits for the relation.  The end of the transaction unlocks it. */
bool
bgv_try_lock(Oid relid)
{
	return bgv_locks_are_welcome() &&
		   ConditionalLockRelationOid(relid, AccessShareLock);
}

/* If this returns true, call bgv_allow_locks() once the command has succeeded.
 */
bool
bgv_keep_locks_away(Node *statement)
{
	bool could_fail =
		IsA(statement, LockStmt)
			? ((LockStmt *) statement)->nowait &&
				  ((LockStmt *) statement)->mode == AccessExclusiveLock
			: IsA(statement, AlterTableMoveAllStmt) &&
				  ((AlterTableMoveAllStmt *) statement)->nowait;

	return could_fail && take_gate(COMMAND_MODE, COMMAND_PATIENCE_MS);
}

void
bgv_allow_locks(void)
{
	LOCKTAG tag = gate();

	LockRelease(&tag, COMMAND_MODE, false);
}
