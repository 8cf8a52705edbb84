/*
 * history.h
 *	  The history tables.
 */
#ifndef BGV_HISTORY_H
#define BGV_HISTORY_H

#include "state/row.h"

/* The most rows that one transaction writes. */
#define BGV_HISTORY_BATCH 200

typedef enum BgvHistoryTable
{
	BGV_FINDING_HISTORY,
	BGV_PASS_HISTORY,
	BGV_HISTORY_TABLES
} BgvHistoryTable;

typedef struct BgvHistoryEntry
{
	int64 id;
	uint32 version;
	BgvRow row;
} BgvHistoryEntry;

typedef enum BgvInstallation
{
	BGV_NOT_INSTALLED,
	BGV_OTHER_VERSION,
	BGV_INSTALLED
} BgvInstallation;

extern BgvInstallation bgv_installation(const char **sql_version);
extern bool bgv_history_is_behind(void);
extern ErrorData *bgv_history_store(void);

/* Its steps, which a primary and its standby share between them. */
extern BgvRow bgv_history_blank_row(BgvHistoryTable table);
extern BgvHistoryEntry *bgv_history_unstored(BgvHistoryTable table, int *cursor,
											 int *count);
extern ErrorData *bgv_history_write(BgvHistoryTable table,
									const BgvHistoryEntry *entries, int count);
extern void bgv_history_mark_stored(BgvHistoryTable table, int64 id,
									uint32 version);

#endif
