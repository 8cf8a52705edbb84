/*
 * walfiles.c
 *	  Names the files of the WAL that this server descends from.  Runs in the
 *	  sweeper.
 *
 * pg_wal can also hold abandoned timelines, and recycled files that have the
 * name of a future segment and the records of a past one.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/fd.h"
#include "utils/memutils.h"

#include "io/ownfile.h"
#include "io/walposition.h"
#include "wal/walfiles.h"

#define LONGEST_HISTORY_FILE ((size_t) 1024 * 1024)

/* How many files past the end of the WAL are asked what they once were. */
#define RECYCLED_TO_TRY 256

typedef struct Ancestor
{
	TimeLineID timeline;
	XLogRecPtr end;
} Ancestor;

/* The timelines before "history_of", oldest first. */
static TimeLineID history_of;
static Ancestor *ancestors;
static int ancestor_count;

BgvWalLimit
bgv_wal_limit(void)
{
	BgvWalLimit limit;

	if (RecoveryInProgress())
		limit.lsn = GetXLogReplayRecPtr(&limit.timeline);
	else
		limit = (BgvWalLimit){BGV_FLUSH_POSITION(), bgv_wal_timeline()};
	return limit;
}

/*
 * As bgv_wal_end(), but a position that a flush can reach: the insert position
 * lies after the header of a page that has no record yet.
 */
XLogRecPtr
bgv_wal_last_record_end(void)
{
	XLogRecPtr end = bgv_wal_end();

	if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD ||
		end % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		return bgv_wal_page_start(end);
	return end;
}

/* The server's own parser would end the process at a damaged file. */
static void
load_history(TimeLineID current)
{
	char path[MAXPGPATH];
	StringInfoData text;
	char *rest;
	int error;

	TLHistoryFilePath(path, current);
	error = bgv_read_file(path, LONGEST_HISTORY_FILE, &text);
	if (ancestors != NULL)
		pfree(ancestors);
	ancestors = MemoryContextAlloc(
		TopMemoryContext, (text.len / strlen("1 0/0") + 1) * sizeof(Ancestor));
	ancestor_count = 0;
	for (char *line = strtok_r(text.data, "\n", &rest); line != NULL;
		 line = strtok_r(NULL, "\n", &rest))
	{
		TimeLineID timeline;
		uint32 high;
		uint32 low;

		if (sscanf(line, "%u %X/%X", &timeline, &high, &low) == 3)
			ancestors[ancestor_count++] =
				(Ancestor){timeline, (uint64) high << 32 | low};
	}
	pfree(text.data);

	/* A standby may get the file later. */
	history_of = error == 0 || current == 1 ? current : 0;
}

static TimeLineID
timeline_at(XLogRecPtr lsn, TimeLineID current)
{
	if (history_of != current)
		load_history(current);
	for (int i = 0; i < ancestor_count; i++)
	{
		if (lsn < ancestors[i].end)
			return ancestors[i].timeline;
	}
	return current;
}

/* Where timelines fork within a segment, the new one's file has both parts. */
TimeLineID
bgv_wal_timeline_of(XLogSegNo segno, TimeLineID current)
{
	return timeline_at(bgv_wal_segment_start(segno + 1) - 1, current);
}

static void
make_path(XLogSegNo segno, TimeLineID timeline, char *path)
{
	char made[MAXPGPATH];

	XLogFilePath(made, timeline, segno, wal_segment_size);
	strlcpy(path, made, BGV_PATH_SIZE);
}

void
bgv_wal_path(XLogSegNo segno, TimeLineID current, char *path)
{
	make_path(segno, bgv_wal_timeline_of(segno, current), path);
}

static bool
parse_name(const char *name, const char *suffix, XLogSegNo *segno,
		   TimeLineID *timeline)
{
	if (strspn(name, "0123456789ABCDEF") != XLOG_FNAME_LEN ||
		strcmp(name + XLOG_FNAME_LEN, suffix) != 0)
		return false;
	XLogFromFileName(name, timeline, segno, wal_segment_size);
	return true;
}

bool
bgv_wal_parse_path(const char *path, XLogSegNo *segno, TimeLineID *timeline)
{
	const char *name = last_dir_separator(path);

	return name != NULL && parse_name(name + 1, "", segno, timeline);
}

/*
 * A checkpoint renames the segments before it, and their records last until
 * the server writes there again.  That covers a reader that is a little late,
 * and the checkpoints of a shutdown and of recovery, which no worker sees.
 */
bool
bgv_wal_find_recycled(XLogSegNo segno, BgvWalLimit limit, char *path)
{
	XLogRecPtr start = bgv_wal_segment_start(segno);
	TimeLineID timeline = bgv_wal_timeline_of(segno, limit.timeline);

	/* Both files of a fork begin alike, and one goes on the abandoned way. */
	if (timeline != timeline_at(start, limit.timeline))
		return false;
	for (int i = 1; i <= RECYCLED_TO_TRY; i++)
	{
		XLogPageHeaderData header;
		bool found;
		int fd;

		make_path(bgv_wal_segment_of(limit.lsn - 1) + i, limit.timeline, path);
		fd = BasicOpenFile(path, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			break;
		(void) posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
		found = pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
				header.xlp_pageaddr == start && header.xlp_tli == timeline;
		close(fd);
		if (found)
			return true;
	}
	return false;
}

static bool
next_file(DIR *directory, const char *suffix, XLogSegNo *segno,
		  TimeLineID *timeline)
{
	const struct dirent *entry;

	while (directory != NULL && (entry = readdir(directory)) != NULL)
	{
		if (parse_name(entry->d_name, suffix, segno, timeline))
			return true;
	}
	FreeDir(directory);
	return false;
}

/* The first segment from "from" on that has a file there with this suffix. */
XLogSegNo
bgv_wal_oldest_file(const char *directory, const char *suffix, XLogSegNo from,
					TimeLineID current)
{
	DIR *listing = AllocateDir(directory);
	XLogSegNo oldest = BGV_NO_SEGMENT;
	XLogSegNo segno;
	TimeLineID timeline;

	while (next_file(listing, suffix, &segno, &timeline))
	{
		if (segno >= from && segno < oldest &&
			timeline == bgv_wal_timeline_of(segno, current))
			oldest = segno;
	}
	return oldest;
}

/*
 * Recovery replays the part before a fork from the new timeline's file.  Until
 * it reaches the fork, the old one's may be missing, or hold anything.
 */
bool
bgv_wal_has_later_timeline(XLogSegNo segno, TimeLineID current)
{
	DIR *listing = AllocateDir(XLOGDIR);
	bool found = listing == NULL;
	XLogSegNo other;
	TimeLineID timeline;

	while (next_file(listing, "", &other, &timeline))
		found |= other == segno && timeline > current;
	return found;
}
