/*
 * finding.h
 *	  A piece of confirmed damage.  The values of these enums are stored in
 *	  the state file: add new ones at the end.
 */
#ifndef BGV_FINDING_H
#define BGV_FINDING_H

#include "access/xlogdefs.h"

#include "clock.h"
#include "io/relfile.h"
#include "page/descent.h"
#include "state/kinds.h"
#include "state/row.h"
#include "text.h"

typedef enum BgvClosedReason
{
	BGV_STILL_OPEN,
	BGV_CLOSED_VERIFIED,
	BGV_CLOSED_DROPPED,
	BGV_CLOSED_REPAIRED,
	BGV_CLOSED_MERGED,
	BGV_CLOSED_RESOLVED,
	BGV_CLOSED_REASONS
} BgvClosedReason;

/* What has become of the damage.  Past the first, resolve() closes it. */
typedef enum BgvFate
{
	BGV_FATE_ON_DISK,
	BGV_FATE_WRITTEN_OVER,
	BGV_FATE_REWRITTEN, /* its relation was copied into a new file */
	BGV_FATE_ARCHIVED,	/* damaged WAL, which this server no longer needs */
	BGV_FATES
} BgvFate;

/* The last command that may have replaced the file, for judge/replaced.c. */
typedef struct BgvReplacementMark
{
	TransactionId xid;
	Oid tablespace;
	Oid number; /* of the new file if it is a copy, or 0 if it starts empty */
} BgvReplacementMark;

/* Where memory held a trustworthy copy when the pages were last examined. */
typedef enum BgvCopy
{
	BGV_COPY_NONE,
	BGV_COPY_BUFFER,
	BGV_COPY_CACHE
} BgvCopy;

#define BGV_QUALIFIED_NAME_SIZE (4 * NAMEDATALEN + 8)

/* What a deep check found in an index, as far as the advice differs. */
typedef enum BgvIndexFault
{
	BGV_INDEX_FAULT_OTHER,
	BGV_INDEX_FAULT_MAY_HIDE_DUPLICATES, /* any other, in a unique index */
	BGV_INDEX_FAULT_DUPLICATES,
	BGV_INDEX_FAULT_ABSENT_ROW,
	BGV_INDEX_FAULTS
} BgvIndexFault;

/* Whose file it is.  Left empty when the catalog cannot be read. */
typedef struct BgvNames
{
	Oid relid;
	Oid table_relid;
	char relkind;
	char table_relkind;
	bool needs_plain_reindex; /* REINDEX CONCURRENTLY refuses it */
	char datname[NAMEDATALEN];
	char relation[BGV_QUALIFIED_NAME_SIZE];
	char table_name[BGV_QUALIFIED_NAME_SIZE];
} BgvNames;

typedef int64 BgvSighting;

typedef struct BgvFinding
{
	int64 id;
	BgvKind kind;
	BgvSeverity severity;
	BgvSource source;
	BgvFork fork;	   /* its number is 0 if this is no relation's file */
	BlockNumber first; /* InvalidBlockNumber for a file as a whole */
	BlockNumber last;
	bool has_gaps; /* merged past the limit, so it spans sound pages */
	BgvCopy copy;
	BgvIndexFault index_fault;

	BgvFate fate;
	BgvReplacementMark mark;

	/*
	 * What tells a restored page from one made of the damage: see restored.c.
	 * A deep finding's horizon is the first future ID in its rows, if any.
	 */
	XLogRecPtr wal_end;	   /* when it was found */
	XLogRecPtr redo;	   /* of the last checkpoint then */
	TransactionId horizon; /* the oldest that was running then, if any counts */
	XLogRecPtr stale_lsn;  /* on disk, for a lost write; the end of bad WAL */
	bool found_on_standby;
	bool held_no_data;	   /* so nothing can be lost */
	bool had_copy;		   /* at the last look, for all its pages */
	bool was_written_over; /* in part at least, whatever happened next */
	bool
		exposed; /* the server may have accepted a page that it should refuse */
	BgvLandmarks landmarks;

	TimestampTz first_seen;
	TimestampTz last_seen;
	BgvSighting sighting; /* 0 if not seen since the server started */
	TimestampTz acknowledged_at;
	TimestampTz closed_at;
	BgvClosedReason closed_reason;

	int64 alert_id; /* its own id, its storm's, or 0 until announced */
	BgvSteadyTime announced_at;
	bool close_announced;
	bool in_history; /* as it is now */
	uint32 version;

	BgvNames names;
	char path[BGV_PATH_SIZE];
	char detail[BGV_SENTENCE_SIZE];
	char note[BGV_SENTENCE_SIZE];
} BgvFinding;

extern const char *const bgv_closed_reason_names[BGV_CLOSED_REASONS];

extern void bgv_finding_init(BgvFinding *finding, BgvKind kind,
							 BgvSource source, const BgvFork *fork,
							 BlockNumber first, BlockNumber last);
extern void bgv_finding_set_blocks(BgvFinding *finding, BlockNumber first,
								   BlockNumber last);
extern bool bgv_finding_is_repairable(const BgvFinding *finding);
extern char *bgv_finding_summary(const BgvFinding *finding);
extern void bgv_finding_columns(BgvRow *row, const BgvFinding *finding);
extern void bgv_finding_closing_columns(BgvRow *row, const BgvFinding *finding);

/* fileadvice.c */
extern char *bgv_cluster_file_advice(const BgvFinding *finding);

/* advice.c */
extern char *bgv_finding_advice(const BgvFinding *finding, bool repairable);

/* A finding has a good copy only if each part has; the first says where. */
static inline BgvCopy
bgv_combine_copies(BgvCopy first, BgvCopy other)
{
	return other == BGV_COPY_NONE ? BGV_COPY_NONE : first;
}

static inline bool
bgv_finding_is_open(const BgvFinding *finding)
{
	return finding->closed_reason == BGV_STILL_OPEN;
}

#endif
