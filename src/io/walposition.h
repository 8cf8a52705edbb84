/*
 * walposition.h
 *	  Positions in the WAL, on a primary or a standby.
 */
#ifndef BGV_WALPOSITION_H
#define BGV_WALPOSITION_H

#include "access/xlog_internal.h"

#include "compat.h"

/* No page that was read before this call can have a later LSN. */
static inline XLogRecPtr
bgv_wal_end(void)
{
	/* A promotion in between would leave the replay position behind. */
	XLogRecPtr replayed =
		RecoveryInProgress() ? GetCurrentReplayRecPtr(NULL) : InvalidXLogRecPtr;

	return RecoveryInProgress() ? replayed : GetXLogInsertRecPtr();
}

/* Where the last completed checkpoint or restartpoint began. */
static inline XLogRecPtr
bgv_wal_redo(void)
{
	XLogRecPtr redo;
	TimeLineID timeline;

	GetOldestRestartPoint(&redo, &timeline);
	return redo;
}

#endif
