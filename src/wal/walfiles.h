/*
 * walfiles.h
 *	  Which file of pg_wal holds a position, and how far the WAL can be read.
 */
#ifndef BGV_WALFILES_H
#define BGV_WALFILES_H

#include "access/xlog.h"
#include "access/xlog_internal.h"

#include "io/relfile.h"

/* All before it is flushed or, on a standby, replayed. */
typedef struct BgvWalLimit
{
	XLogRecPtr lsn;
	TimeLineID timeline;
} BgvWalLimit;

extern BgvWalLimit bgv_wal_limit(void);
extern XLogRecPtr bgv_wal_last_record_end(void);

extern TimeLineID bgv_wal_timeline_of(XLogSegNo segno, TimeLineID current);
extern void bgv_wal_path(XLogSegNo segno, TimeLineID current, char *path);
extern bool bgv_wal_parse_path(const char *path, XLogSegNo *segno,
							   TimeLineID *timeline);
extern bool bgv_wal_find_recycled(XLogSegNo segno, BgvWalLimit limit,
								  char *path);
extern XLogSegNo bgv_wal_oldest_file(const char *directory, const char *suffix,
									 XLogSegNo from, TimeLineID current);
extern bool bgv_wal_has_later_timeline(XLogSegNo segno, TimeLineID current);

#define BGV_NO_SEGMENT PG_UINT64_MAX

static inline XLogSegNo
bgv_wal_segment_of(XLogRecPtr lsn)
{
	return lsn / wal_segment_size;
}

static inline XLogRecPtr
bgv_wal_segment_start(XLogSegNo segno)
{
	return segno * wal_segment_size;
}

static inline XLogRecPtr
bgv_wal_page_start(XLogRecPtr lsn)
{
	return lsn - lsn % XLOG_BLCKSZ;
}

#endif
