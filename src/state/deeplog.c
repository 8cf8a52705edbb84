/*
 * deeplog.c
 *	  For each database, a file to which deep checks append a record for each
 *	  relation.  Written by visitors and sessions; sessions read it.
 *
 * A round turns the file over as it comes to the database, so the two files
 * hold this round and the last.  No verdict rests on them, so they are not
 * synced, failures are ignored, and a damaged record costs only itself.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/fd.h"

#include "crc.h"
#include "io/ownfile.h"
#include "state/deeplog.h"

#define DEEP_DIRECTORY BGV_DIRECTORY "/deep"
#define RECORD_VERSION 1

/* Bounds what verify_relation() can add where no round runs. */
#define LARGEST_FILE ((off_t) 128 * 1024 * 1024)

/* clang-format off */
const BgvDeepOutcomeInfo bgv_deep_outcomes[] = {
	[BGV_DEEP_COMPLETE] = {""},
	[BGV_DEEP_KEYS_VARY] = {
		"its keys depend on settings, so they were not compared with the rows"},
	[BGV_DEEP_SHARE] = {
		"too large for bgverify.deep_memory, so only a share of the rows was compared with the indexes"},
	[BGV_DEEP_OPAQUE_TYPE] = {
		"without data checksums, values of its types are not given to functions"},
	[BGV_DEEP_DAMAGED] = {
		"left out for an open finding", .is_skip = true, .is_explained = true},
	[BGV_DEEP_CRASHED] = {
		"left out, as it crashed a check", .is_skip = true, .is_explained = true},
	[BGV_DEEP_UNREADABLE] = {
		"a page could not be read", .is_skip = true},
	[BGV_DEEP_BUSY] = {
		"it stayed locked, or its pages kept changing", .is_skip = true},
	[BGV_DEEP_TOO_SLOW] = {
		"its check took too long for each page", .is_skip = true},
	[BGV_DEEP_ERROR] = {
		"its check raised an error", .is_skip = true},
};
/* clang-format on */

/* Records that are not yet written, all of one database. */
static BgvDeepRecord waiting[128];
static int waiting_count;
static Oid waiting_database;

/* Also makes the directory. */
char *
bgv_deeplog_path(Oid database, const char *suffix)
{
	if (access(DEEP_DIRECTORY, F_OK) != 0)
	{
		(void) MakePGDirectory(BGV_DIRECTORY);
		(void) MakePGDirectory(DEEP_DIRECTORY);
	}
	return psprintf(DEEP_DIRECTORY "/%u%s", database, suffix);
}

static pg_crc32c
crc_of(const BgvDeepRecord *record)
{
	return bgv_crc(record, offsetof(BgvDeepRecord, crc));
}

void
bgv_deeplog_turn_over(Oid database)
{
	(void) rename(bgv_deeplog_path(database, ""),
				  bgv_deeplog_path(database, ".old"));
}

void
bgv_deeplog_flush(void)
{
	ssize_t length = waiting_count * (ssize_t) sizeof(BgvDeepRecord);
	struct stat status;
	bool is_fit;
	int fd;

	if (waiting_count == 0)
		return;
	waiting_count = 0;
	fd = BasicOpenFile(bgv_deeplog_path(waiting_database, ""),
					   O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK);
	if (fd < 0)
		return;

	/* After part of a record, no later one could be found. */
	is_fit = write(fd, waiting, length) == length && fstat(fd, &status) == 0 &&
			 status.st_size % sizeof(BgvDeepRecord) == 0 &&
			 status.st_size < LARGEST_FILE;
	close(fd);
	if (!is_fit)
		bgv_deeplog_turn_over(waiting_database);
}

/* Sets the version and the CRC.  It is written by the next flush at the latest.
 */
void
bgv_deeplog_add(Oid database, BgvDeepRecord record)
{
	if (database != waiting_database || waiting_count == lengthof(waiting))
		bgv_deeplog_flush();
	record.version = RECORD_VERSION;
	record.crc = crc_of(&record);
	waiting_database = database;
	waiting[waiting_count++] = record;
}

/* Oldest first. */
void
bgv_deeplog_read(Oid database, BgvDeepRecordReceiver receive, void *argument)
{
	static const char *const suffixes[] = {".old", ""};

	for (size_t i = 0; i < lengthof(suffixes); i++)
	{
		FILE *stream =
			AllocateFile(bgv_deeplog_path(database, suffixes[i]), PG_BINARY_R);
		BgvDeepRecord record;

		if (stream == NULL)
			continue;
		while (fread(&record, sizeof(record), 1, stream) == 1)
		{
			if (record.crc == crc_of(&record) &&
				record.version == RECORD_VERSION &&
				record.outcome < BGV_DEEP_OUTCOMES &&
				IS_VALID_TIMESTAMP(record.at))
				receive(&record, argument);
		}
		FreeFile(stream);
	}
}

/* Removes the files of these databases or, with NULL, of all. */
void
bgv_deeplog_remove(bool (*is_unwanted)(Oid database))
{
	DIR *directory = AllocateDir(DEEP_DIRECTORY);
	const struct dirent *entry;

	while (directory != NULL && (entry = readdir(directory)) != NULL)
	{
		if (is_unwanted == NULL || is_unwanted(atooid(entry->d_name)))
			(void) unlinkat(dirfd(directory), entry->d_name, 0);
	}
	FreeDir(directory);
}
