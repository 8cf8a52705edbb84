/*
 * relfile.c
 *	  Names and sizes of relation files.  Used by every process.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "catalog/catversion.h"
#include "catalog/pg_tablespace_d.h"
#include "common/hashfn.h"

#include "io/fscall.h"
#include "io/relfile.h"

static int
compare_numbers(uint32 a, uint32 b)
{
	return (a > b) - (a < b);
}

/* The order of a pass.  It keeps each database together. */
int
bgv_fork_compare(const BgvFork *a, const BgvFork *b)
{
	if (a->database != b->database)
		return compare_numbers(a->database, b->database);
	if (a->tablespace != b->tablespace)
		return compare_numbers(a->tablespace, b->tablespace);
	if (a->number != b->number)
		return compare_numbers(a->number, b->number);
	return compare_numbers(a->fork, b->fork);
}

int
bgv_segment_compare(const void *a, const void *b)
{
	const BgvSegment *left = a;
	const BgvSegment *right = b;
	int order = bgv_fork_compare(&left->fork, &right->fork);

	return order != 0 ? order : compare_numbers(left->segno, right->segno);
}

/* Reads a positive number as the server prints one.  Returns what follows. */
static const char *
parse_number(const char *text, uint32 *number)
{
	uint64 value = 0;

	if (*text < '1' || *text > '9')
		return NULL;
	for (; *text >= '0' && *text <= '9'; text++)
	{
		value = value * 10 + (*text - '0');
		if (value > PG_UINT32_MAX)
			return NULL;
	}
	*number = (uint32) value;
	return text;
}

bool
bgv_parse_oid(const char *name, Oid *oid)
{
	name = parse_number(name, oid);
	return name != NULL && *name == '\0';
}

/*
 * Accepts just the names that the server gives to files of relations that are
 * not temporary, and fills in the number, fork and segment.
 */
bool
bgv_parse_file_name(const char *name, BgvSegment *segment)
{
	segment->fork.fork = MAIN_FORKNUM;
	segment->segno = 0;
	name = parse_number(name, &segment->fork.number);
	if (name != NULL && *name == '_')
	{
		int length = forkname_chars(name + 1, &segment->fork.fork);

		name = length > 0 ? name + 1 + length : NULL;
	}
	if (name != NULL && *name == '.')
		name = parse_number(name + 1, &segment->segno);
	return name != NULL && *name == '\0' &&
		   segment->segno <= MaxBlockNumber / RELSEG_SIZE;
}

void
bgv_directory_path(Oid database, Oid tablespace, char *path)
{
	char *made = GetDatabasePath(database, tablespace);

	strlcpy(path, made, BGV_PATH_SIZE);
	pfree(made);
}

void
bgv_segment_path(const BgvFork *fork, uint32 segno, char *path)
{
	bgv_directory_path(fork->database, fork->tablespace, path);
	path += strlen(path);
	path += sprintf(path, "/%u", fork->number);
	if (fork->fork != MAIN_FORKNUM)
		path += sprintf(path, "_%s", forkNames[fork->fork]);
	if (segno > 0)
		sprintf(path, ".%u", segno);
}

/*
 * Returns 0 or an errno.  Filesystems reuse inode numbers at once, so the
 * identity includes the time of birth.  Fit for bgv_fs_call().
 */
int
bgv_stat_file(int directory, const char *path, BlockNumber *blocks,
			  uint32 *identity)
{
	struct statx status;
	uint64 birth[3];

	*blocks = 0;
	*identity = 0;
	if (statx(directory, path, 0, STATX_SIZE | STATX_INO | STATX_BTIME,
			  &status) != 0)
		return errno;
	birth[0] = status.stx_ino;
	birth[1] = status.stx_btime.tv_sec;
	birth[2] = status.stx_btime.tv_nsec;
	*blocks = Min(status.stx_size / BLCKSZ, MaxBlockNumber);
	*identity = hash_bytes((const unsigned char *) birth, sizeof(birth));
	return 0;
}

typedef struct Stat
{
	char path[BGV_PATH_SIZE];
	BlockNumber blocks;
	uint32 identity;
	int error;
} Stat;

static void
stat_path(void *argument)
{
	Stat *stat = argument;

	stat->error =
		bgv_stat_file(AT_FDCWD, stat->path, &stat->blocks, &stat->identity);
}

int
bgv_stat_segment(BgvSegment *segment)
{
	Stat stat;

	bgv_segment_path(&segment->fork, segment->segno, stat.path);
	bgv_fs_call(stat.path, stat_path, &stat);
	segment->blocks = stat.blocks;
	segment->identity = stat.identity;
	return stat.error;
}
