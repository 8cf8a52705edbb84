/*
 * transaction.c
 *	  Runs work in a transaction of its own and catches its error
 *	  (invariant 5).  Used by workers and sessions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "db/transaction.h"

/*
 * Returns NULL, or the error.  The work runs in the transaction's memory, and
 * no lock or snapshot outlives it.
 *
 * In a worker the work is committed.  In a session it is rolled back, which
 * is the only way to let go of locks before the user's transaction ends.  A
 * session must rethrow a cancellation that is the user's.
 */
ErrorData *
bgv_run_in_transaction(BgvWork work, void *argument)
{
	MemoryContext callers_memory = CurrentMemoryContext;
	ResourceOwner callers_owner = CurrentResourceOwner;
	bool nested = IsTransactionState();
	ErrorData *volatile error = NULL;

	if (nested)
		BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		if (!nested)
		{
			SetCurrentStatementStartTimestamp();
			StartTransactionCommand();
		}
		work(argument);
		if (!nested)
			CommitTransactionCommand();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(callers_memory);
		error = CopyErrorData();
		FlushErrorState();
		if (!nested)
			AbortCurrentTransaction();
	}
	PG_END_TRY();
	if (nested)
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(callers_memory);
	CurrentResourceOwner = callers_owner;
	return error;
}

/* Did the work only meet other activity, so that it is worth another try? */
bool
bgv_error_is_transient(const ErrorData *error)
{
	int code = error->sqlerrcode;

	return code == ERRCODE_LOCK_NOT_AVAILABLE ||
		   code == ERRCODE_QUERY_CANCELED || code == ERRCODE_ADMIN_SHUTDOWN ||
		   code == ERRCODE_DATABASE_DROPPED ||
		   ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK ||
		   code == ERRCODE_TOO_MANY_CONNECTIONS;
}
