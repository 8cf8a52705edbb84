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

/* The timeline that bgv_wal_end() is on. */
static inline TimeLineID
bgv_wal_timeline(void)
{
	TimeLineID timeline = 0;

	if (RecoveryInProgress())
		(void) GetXLogReplayRecPtr(&timeline);
	return RecoveryInProgress() ? timeline : GetWALInsertionTimeLine();
}

/*
 * Redo restores a torn or lost page only in its buffer.  Crash recovery ends
 * with a checkpoint, but the first one after a promotion comes later.
 */
static inline bool
bgv_disk_may_lag_recovery(void)
{
	XLogRecPtr redo;
	TimeLineID checkpoint_timeline;

	GetOldestRestartPoint(&redo, &checkpoint_timeline);
	return RecoveryInProgress() || checkpoint_timeline != bgv_wal_timeline();
}

#endif
