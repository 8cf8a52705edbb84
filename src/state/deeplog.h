/*
 * deeplog.h
 *	  What became of each relation's last deep check.
 */
#ifndef BGV_DEEPLOG_H
#define BGV_DEEPLOG_H

#include "datatype/timestamp.h"
#include "port/pg_crc32c.h"
#include "storage/block.h"

/* From the mildest to the gravest.  The values are stored. */
typedef enum BgvDeepOutcome
{
	BGV_DEEP_COMPLETE,
	BGV_DEEP_KEYS_VARY,
	BGV_DEEP_SHARE,
	BGV_DEEP_OPAQUE_TYPE,
	BGV_DEEP_DAMAGED,
	BGV_DEEP_CRASHED,
	BGV_DEEP_UNREADABLE,
	BGV_DEEP_BUSY,
	BGV_DEEP_TOO_SLOW,
	BGV_DEEP_ERROR,
	BGV_DEEP_OUTCOMES
} BgvDeepOutcome;

typedef struct BgvDeepOutcomeInfo
{
	const char *phrase;
	bool is_skip;	   /* and not just a limit of the checks */
	bool is_explained; /* by an open finding, which is alarm enough */
} BgvDeepOutcomeInfo;

typedef struct BgvDeepRecord
{
	TimestampTz at;
	Oid relid;
	Oid file_number;
	BlockNumber next_share; /* where a table's next share begins */
	uint32 outcome;
	uint32 version;
	pg_crc32c crc;
} BgvDeepRecord;

typedef void (*BgvDeepRecordReceiver)(const BgvDeepRecord *record,
									  void *argument);

extern const BgvDeepOutcomeInfo bgv_deep_outcomes[BGV_DEEP_OUTCOMES];

extern char *bgv_deeplog_path(Oid database, const char *suffix);
extern void bgv_deeplog_add(Oid database, BgvDeepRecord record);
extern void bgv_deeplog_flush(void);
extern void bgv_deeplog_read(Oid database, BgvDeepRecordReceiver receive,
							 void *argument);
extern void bgv_deeplog_turn_over(Oid database);
extern void bgv_deeplog_remove(bool (*is_unwanted)(Oid database));

#endif
