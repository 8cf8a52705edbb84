/*
 * needs.h
 *	  Who still needs the WAL.
 */
#ifndef BGV_NEEDS_H
#define BGV_NEEDS_H

#include "wal/walfiles.h"

typedef enum BgvArchiveState
{
	BGV_ARCHIVE_NONE, /* this server does not archive the segment */
	BGV_ARCHIVE_PENDING,
	BGV_ARCHIVE_DONE /* or the file is gone, which waits for the archive */
} BgvArchiveState;

typedef struct BgvWalNeeds
{
	bool recovery;
	int slots;
	NameData oldest_slot;
	BgvArchiveState archive;
} BgvWalNeeds;

extern BgvWalNeeds bgv_wal_needs(const char *path, XLogRecPtr end);
extern XLogRecPtr bgv_wal_oldest_need(BgvWalLimit limit);

#endif
