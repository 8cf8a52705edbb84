/*
 * walk.c
 *	  Lists the files of the cluster, in the sweeper, or of one fork, in any
 *	  process.  Files come and go meanwhile; one that vanishes is left out.
 */
#include "postgres.h"

#include <dirent.h>

#include "access/xlog.h"
#include "catalog/catversion.h"
#include "catalog/pg_tablespace_d.h"

#include "io/fscall.h"
#include "io/walk.h"

/* About as many inodes as a page holds. */
#define ENTRIES_PER_PAGE 32

/* How far past a missing segment bgv_walk_fork() looks. */
#define GAP_PROBES 4

typedef struct Walk
{
	BgvListing *listing;
	const BgvWalkCallbacks *callbacks;

	bool ended;
} Walk;

/*
 * A directory that is being read, with its latest entries.  Those are relation
 * files or, in a directory of directories, just numbers.
 */
typedef struct Directory
{
	const char *path;
	BgvFork place;
	bool holds_files;
	DIR *stream;
	int error;
	bool finished;
	int count;
	BgvSegment entries[ENTRIES_PER_PAGE];
} Directory;

typedef void (*EntryHandler)(Walk *walk, const BgvSegment *entry);

void
bgv_listing_add(BgvListing *listing, const BgvSegment *segment)
{
	if (listing->count == listing->capacity)
	{
		Size bytes;

		listing->capacity = Max(16, listing->capacity * 2);
		bytes = listing->capacity * sizeof(BgvSegment);
		listing->segments = listing->segments
								? repalloc_huge(listing->segments, bytes)
								: palloc(bytes);
	}
	listing->segments[listing->count++] = *segment;
}

static bool
take_entry(const Directory *directory, const char *name, BgvSegment *entry)
{
	int error;

	*entry = (BgvSegment){.fork = directory->place};
	if (!directory->holds_files)
		return bgv_parse_oid(name, &entry->fork.number);
	if (!bgv_parse_file_name(name, entry))
		return false;
	error = bgv_stat_file(dirfd(directory->stream), name, &entry->blocks,
						  &entry->identity);

	/* Reading its first block will fail too, and be reported. */
	if (error != 0)
		entry->blocks = 1;
	return error != ENOENT;
}

static void
close_directory(void *argument)
{
	Directory *directory = argument;

	if (directory->stream != NULL)
		closedir(directory->stream);
	directory->finished = true;
}

static void
read_entries(void *argument)
{
	Directory *directory = argument;

	directory->count = 0;
	if (directory->stream == NULL)
		directory->stream = opendir(directory->path);
	for (int i = 0; i < ENTRIES_PER_PAGE; i++)
	{
		struct dirent *entry = directory->stream != NULL
								   ? (errno = 0, readdir(directory->stream))
								   : NULL;

		if (entry == NULL)
		{
			directory->error = errno;
			close_directory(directory);
			return;
		}
		directory->count += take_entry(directory, entry->d_name,
									   &directory->entries[directory->count]);
	}
}

static void
handle_file(Walk *walk, const BgvSegment *entry)
{
	bgv_listing_add(walk->listing, entry);
}

/*
 * A directory that does not exist was dropped.  If the catalog still needs
 * it, the comparison with the catalog reports its files.
 */
static void
walk_directory(Walk *walk, const char *path, BgvFork place, EntryHandler handle)
{
	Directory directory = {path, place, handle == handle_file};

	while (!directory.finished && !walk->ended)
	{
		bgv_fs_call(path, read_entries, &directory);
		for (int i = 0; i < directory.count && !walk->ended; i++)
			handle(walk, &directory.entries[i]);
		walk->ended = walk->ended || !walk->callbacks->proceed();
	}
	if (!directory.finished)
		bgv_fs_call(path, close_directory, &directory);
	if (directory.error != 0 && directory.error != ENOENT)
		walk->callbacks->unreadable(place.database, place.tablespace, path,
									directory.error);
}

static void
handle_database(Walk *walk, const BgvSegment *entry)
{
	BgvFork inside = {entry->fork.number, entry->fork.tablespace};
	char path[BGV_PATH_SIZE];

	bgv_directory_path(inside.database, inside.tablespace, path);
	walk_directory(walk, path, inside, handle_file);
}

static void
handle_tablespace(Walk *walk, const BgvSegment *entry)
{
	BgvFork inside = {.tablespace = entry->fork.number};
	char path[BGV_PATH_SIZE];

	snprintf(path, sizeof(path), "pg_tblspc/%u/%s", inside.tablespace,
			 TABLESPACE_VERSION_DIRECTORY);
	walk_directory(walk, path, inside, handle_database);
}

/*
 * In recovery an unlogged relation has only its init fork.  Any other is a
 * leftover, or the copy that promotion is making without a lock.
 */
static void
keep_only_init_forks_of_unlogged(BgvListing *listing)
{
	int kept = 0;

	for (int i = 0; i < listing->count; i++)
	{
		BgvSegment segment = listing->segments[i];

		while (
			segment.fork.fork == INIT_FORKNUM && kept > 0 &&
			listing->segments[kept - 1].fork.fork != INIT_FORKNUM &&
			bgv_same_relation(&listing->segments[kept - 1].fork, &segment.fork))
			kept--;
		listing->segments[kept++] = segment;
	}
	listing->count = kept;
}

/* Returns false if a callback ended the walk. */
bool
bgv_walk_cluster(BgvListing *listing, const BgvWalkCallbacks *callbacks)
{
	Walk walk = {.listing = listing, .callbacks = callbacks};
	bool in_recovery = RecoveryInProgress();

	walk_directory(&walk, "global",
				   (BgvFork){.tablespace = GLOBALTABLESPACE_OID}, handle_file);
	walk_directory(&walk, "base",
				   (BgvFork){.tablespace = DEFAULTTABLESPACE_OID},
				   handle_database);
	walk_directory(&walk, "pg_tblspc", (BgvFork){0}, handle_tablespace);
	if (listing->count > 0)
		qsort(listing->segments, listing->count, sizeof(BgvSegment),
			  bgv_segment_compare);
	if (in_recovery)
		keep_only_init_forks_of_unlogged(listing);
	return !walk.ended;
}

/*
 * Appends the segments of one fork, without reading the directory, which may
 * be huge.  The caller may know how many there should be at least.
 */
void
bgv_walk_fork(BgvListing *listing, const BgvFork *fork, uint32 known_segments)
{
	BgvSegment segment = {.fork = *fork};
	uint32 end = Max(known_segments, 1) + GAP_PROBES;

	for (; segment.segno < end && segment.segno <= MaxBlockNumber / RELSEG_SIZE;
		 segment.segno++)
	{
		int error = bgv_stat_segment(&segment);

		if (error == ENOENT)
			continue;
		if (error != 0)
			segment.blocks = 1;
		bgv_listing_add(listing, &segment);
		if (error != 0)
			break;
		end = Max(end, segment.segno + 1 + GAP_PROBES);
	}
}
