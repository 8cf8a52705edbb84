/*
 * lostfile.c
 *	  What a repair must do about a file that is missing or short.
 *
 * A primary builds a missing segment as a file with no name, which no failure
 * can leave behind, and names it once it is whole.  A part of it would pass for
 * a short relation, and insertions would overwrite the rest on every standby.
 *
 * A process that still has the deleted file open would go on writing to it, and
 * those writes would be lost.  So all must have closed it first.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/smgr.h"

#include "compat.h"
#include "io/buffers.h"
#include "remedy/lostfile.h"

static void
fail_to(const char *action)
{
	ereport(ERROR, errcode_for_file_access(),
			errmsg("could not %s a file in place of the lost one: %m", action));
}

/* The end of the transaction closes it. */
int
bgv_new_file_open(const BgvFork *fork)
{
	char directory[BGV_PATH_SIZE];
	int fd;

	bgv_directory_path(fork->database, fork->tablespace, directory);
	fd = OpenTransientFile(directory, O_TMPFILE | O_WRONLY);
	if (fd < 0)
		fail_to("create");
	return fd;
}

/* Gives the pages their checksums.  The WAL up to their LSNs must be flushed.
 */
void
bgv_new_file_write(int fd, char *pages, BlockNumber first, int count)
{
	off_t offset = (off_t) (first % RELSEG_SIZE) * BLCKSZ;
	ssize_t bytes = (ssize_t) count * BLCKSZ;

	for (int i = 0; i < count; i++)
		PageSetChecksumInplace(bgv_nth_page(pages, i), first + i);
	errno = ENOSPC;
	if (pwrite(fd, pages, bytes, offset) != bytes)
		fail_to("write");

	/* The disk works while the next pages are fetched. */
	(void) sync_file_range(fd, offset, bytes, SYNC_FILE_RANGE_WRITE);
}

void
bgv_new_file_sync(int fd)
{
	if (pg_fsync(fd) != 0)
		fail_to("sync");
}

/* Returns false if a file of that name has appeared meanwhile. */
bool
bgv_new_file_link(int fd, const BgvFork *fork, uint32 segno)
{
	char path[BGV_PATH_SIZE];

	bgv_segment_path(fork, segno, path);
	if (linkat(AT_FDCWD, psprintf("/proc/self/fd/%d", fd), AT_FDCWD, path,
			   AT_SYMLINK_FOLLOW) != 0)
	{
		if (errno != EEXIST)
			fail_to("name");
		return false;
	}
	bgv_new_file_sync(fd);
	bgv_directory_path(fork->database, fork->tablespace, path);
	if (enableFsync)
		(void) fsync_fname_ext(path, true, false, ERROR);
	return true;
}

/* Is this a place where the server keeps files that it reads and writes? */
static bool
is_in_its_place(char *path)
{
	static const char *const others[] = {"bgverify", "shm", "members",
										 "offsets"};
	char *name = strrchr(path, '/');
	const char *parent;
	BgvSegment segment;
	Oid database;

	*name++ = '\0';
	name[strcspn(name, " ")] = '\0';
	parent = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
	if (bgv_parse_oid(parent, &database) || strcmp(parent, "global") == 0)
		return bgv_parse_file_name(name, &segment) ||
			   looks_like_temp_rel_name(name) || strncmp(name, "pg_", 3) == 0;
	for (size_t i = 0; i < lengthof(others); i++)
	{
		if (strcmp(parent, others[i]) == 0)
			return true;
	}
	return strncmp(parent, "pg_", 3) == 0 ||
		   strncmp(parent, "pgsql_tmp", 9) == 0 || IsXLogFileName(name);
}

/*
 * Has the process this file open?  A file that was moved away has a new name,
 * so unless it was told to close all, any that is out of place counts too.
 */
static bool
has_open(int pid, const char *target)
{
	char *directory = psprintf("/proc/%d/fd", pid);
	DIR *descriptors = AllocateDir(directory);
	const struct dirent *entry;
	bool found = false;

	if (descriptors == NULL)
		return errno != ENOENT;
	while (!found &&
		   (entry = ReadDirExtended(descriptors, directory, DEBUG1)) != NULL)
	{
		int fd = dirfd(descriptors);
		char link[MAXPGPATH] = {0};
		struct stat access;
		struct stat file;

		if (readlinkat(fd, entry->d_name, link, sizeof(link) - 1) <= 0 ||
			link[0] != '/' ||
			fstatat(fd, entry->d_name, &access, AT_SYMLINK_NOFOLLOW) != 0 ||
			fstatat(fd, entry->d_name, &file, 0) != 0 ||
			!S_ISREG(file.st_mode) ||
			(access.st_mode & (S_IRUSR | S_IWUSR)) != (S_IRUSR | S_IWUSR))
			continue;
		found = strcmp(link, target) == 0 ||
				(!BGV_CAN_CLOSE_FILES_EVERYWHERE && !is_in_its_place(link));
	}
	FreeDir(descriptors);
	return found;
}

/* The kernel's name for an open segment, to which it may add a suffix. */
static char *
kernel_name(const BgvFork *fork, uint32 segno, const char *suffix)
{
	char path[BGV_PATH_SIZE];
	char directory[PATH_MAX];

	bgv_directory_path(fork->database, fork->tablespace, path);
	if (realpath(path, directory) == NULL)
		fail_to("find the directory for");
	bgv_segment_path(fork, segno, path);
	return psprintf("%s%s%s", directory, strrchr(path, '/'), suffix);
}

/* A process of this server that has the file open, or 0. */
static int
find_holder(const char *name)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		int pid = ProcGlobal->allProcs[i].pid;

		if (pid != 0 && has_open(pid, name))
			return pid;
	}
	return 0;
}

static void
close_own_files(const BgvFork *fork)
{
	smgrclose(smgropen(
		(RelFileLocator){fork->tablespace, fork->database, fork->number}, -1));
}

static const char *
holder_objection(const char *name)
{
	int pid = find_holder(name);

	return pid != 0
			   ? psprintf(
					 "process %d still has the file open; end that session or restart this server, then repair again",
					 pid)
			   : NULL;
}

/* Has every process close a lost segment, or says why not. */
const char *
bgv_release_lost_file(const BgvFork *fork, uint32 segno)
{
	close_own_files(fork);
	bgv_close_files_everywhere();
	return holder_objection(kernel_name(fork, segno, " (deleted)"));
}

typedef struct Room
{
	const BgvFork *fork;
	BlockNumber first;
	bool was_made;
	char objection[BGV_SENTENCE_SIZE];
} Room;

/* The size that buffers and later segments prove the relation to have. */
static BlockNumber
proven_size(const BgvFork *fork, uint32 segno, bool *is_changing)
{
	BgvSegment next = {.fork = *fork, .segno = segno + 1};
	BlockNumber size = bgv_stat_segment(&next) == 0 && next.blocks > 0
						   ? bgv_segment_start(&next)
						   : 0;

	for (int id = 0; id < NBuffers; id++)
	{
		BgvBufferState state;
		BgvFork tag;
		BlockNumber block;

		if (!bgv_buffer_peek_tag(id, &tag, &block) ||
			bgv_fork_compare(&tag, fork) != 0 ||
			(state = bgv_buffer_state(fork, block)) == BGV_BUFFER_ABSENT)
			continue;
		size = Max(size, block + 1);
		*is_changing |= state != BGV_BUFFER_CLEAN;
	}
	return size;
}

/* Unlike a write or ftruncate(), this can destroy nothing that replay adds. */
static void
pad_segment(const BgvFork *fork, uint32 segno, BlockNumber blocks)
{
	char path[BGV_PATH_SIZE];
	int fd;

	bgv_segment_path(fork, segno, path);
	fd = OpenTransientFile(path, O_WRONLY | O_CREAT);
	if (fd < 0 || fallocate(fd, 0, 0, (off_t) blocks * BLCKSZ) != 0)
		fail_to("extend");
	CloseTransientFile(fd);
}

static void
make_room(void *argument)
{
	Room *room = argument;
	BgvSegment segment = {.fork = *room->fork,
						  .segno = room->first / RELSEG_SIZE};
	bool is_missing = bgv_stat_segment(&segment) != 0;
	bool is_changing = false;
	uint64 start = bgv_segment_start(&segment);
	BlockNumber size = proven_size(room->fork, segment.segno, &is_changing);
	const char *objection = NULL;

	if (!is_missing && size <= start + segment.blocks)
		return;
	close_own_files(room->fork);

	/* The deleted file may have the only copy of a page that replay needs. */
	if (is_missing && is_changing)
		objection =
			"replay is still writing to the lost file; restart this server, then repair again";
	else if (is_missing && !BGV_CAN_CLOSE_FILES_EVERYWHERE)
		objection = holder_objection(
			kernel_name(room->fork, segment.segno, " (deleted)"));

	/* Replay may remember a size that is too small. */
	if (objection == NULL && !BGV_CAN_CLOSE_FILES_EVERYWHERE &&
		size > start + (is_missing ? 0 : segment.blocks) &&
		(is_missing || segment.blocks < RELSEG_SIZE))
		objection = holder_objection(kernel_name(room->fork, 0, ""));
	if (objection != NULL)
	{
		BGV_COPY_TEXT(room->objection, objection);
		return;
	}
	for (; start < size; start += RELSEG_SIZE)
		pad_segment(room->fork, segment.segno++,
					Min(size - start, RELSEG_SIZE));
	room->was_made = true;
}

/*
 * On a standby, before the blocks from "first" on are sent again.  Replay
 * extends a short file by itself.  But it stops for good at a buffer past the
 * end, and takes a gap for the end, so that it would zero later segments.
 * Returns NULL, or an objection.
 */
const char *
bgv_make_room_for_replay(BgvHold *hold, BlockNumber first)
{
	Room room = {&hold->fork, first};

	if (!bgv_hold(hold, make_room, &room))
		return "its relation is gone";
	if (room.objection[0] != '\0')
		return pstrdup(room.objection);

	/* With no lock, as replay may be waiting for it. */
	return room.was_made
			   ? bgv_release_lost_file(&hold->fork, first / RELSEG_SIZE)
			   : NULL;
}
