/*
 * needs.c
 *	  Asks what would replay a stretch of WAL: crash recovery, the readers of
 *	  slots, and restores from the archive.  Runs in the sweeper.
 */
#include "postgres.h"

#include <unistd.h>

#include "replication/slot.h"

#include "io/walposition.h"
#include "wal/needs.h"

#define STATUS_DIRECTORY XLOGDIR "/archive_status"

/* Counts the slots that need WAL before "end".  Returns where the first is. */
static XLogRecPtr
count_slots(XLogRecPtr end, BgvWalNeeds *needs)
{
	XLogRecPtr oldest = end;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];
		ReplicationSlotPersistentData data;

		if (!slot->in_use)
			continue;
		SpinLockAcquire(&slot->mutex);
		data = slot->data;
		SpinLockRelease(&slot->mutex);
		if (XLogRecPtrIsInvalid(data.restart_lsn) || data.restart_lsn >= end ||
			BGV_SLOT_IS_INVALIDATED(&data))
			continue;
		needs->slots++;
		if (data.restart_lsn < oldest)
			needs->oldest_slot = data.name;
		oldest = Min(oldest, data.restart_lsn);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return oldest;
}

static bool
is_archiving(void)
{
	return RecoveryInProgress() ? XLogArchivingAlways() : XLogArchivingActive();
}

static bool
has_status(const char *path, const char *status)
{
	char name[MAXPGPATH];

	StatusFilePath(name, last_dir_separator(path) + 1, status);
	return access(name, F_OK) == 0;
}

static BgvArchiveState
archive_state(const char *path)
{
	XLogSegNo segno;
	TimeLineID timeline;

	if (!is_archiving() || !bgv_wal_parse_path(path, &segno, &timeline))
		return BGV_ARCHIVE_NONE;
	if (has_status(path, ".ready"))
		return BGV_ARCHIVE_PENDING;

	/* A standby marks as done what its primary has to archive. */
	if (!XLogArchivingAlways() && timeline != bgv_wal_limit().timeline)
		return BGV_ARCHIVE_NONE;
	return has_status(path, ".done") || access(path, F_OK) != 0
			   ? BGV_ARCHIVE_DONE
			   : BGV_ARCHIVE_PENDING;
}

/* For a stretch that is in the file at "path", and ends at "end". */
BgvWalNeeds
bgv_wal_needs(const char *path, XLogRecPtr end)
{
	BgvWalNeeds needs = {.recovery = bgv_wal_redo() < end,
						 .archive = archive_state(path)};

	(void) count_slots(end, &needs);
	return needs;
}

/*
 * The redo pointer, which is a record, or else the start of a segment.  A
 * physical slot can stand anywhere, even in a segment's padding.
 */
XLogRecPtr
bgv_wal_oldest_need(BgvWalLimit limit)
{
	XLogRecPtr redo = bgv_wal_redo();
	XLogRecPtr slot = count_slots(redo, &(BgvWalNeeds){0});
	XLogSegNo oldest = BGV_NO_SEGMENT;

	if (slot < redo)
		oldest = bgv_wal_oldest_file(XLOGDIR, "", bgv_wal_segment_of(slot),
									 limit.timeline);
	if (is_archiving())
	{
		XLogSegNo ready =
			bgv_wal_oldest_file(STATUS_DIRECTORY, ".ready", 0, limit.timeline);

		oldest = Min(Min(oldest, ready), bgv_wal_segment_of(limit.lsn));
	}
	return oldest <= bgv_wal_segment_of(redo) ? bgv_wal_segment_start(oldest)
											  : redo;
}
