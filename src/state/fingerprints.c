/*
 * fingerprints.c
 *	  Reads and writes witnesses in place.  Readers write the groups that they
 *	  have claimed; every process that verifies reads them.
 *
 * The ledger gives each segment an extent, which is a row of groups.  A group
 * is a CRC and a BgvWitness; the last one ends with the
 * extent, and counts as padded with zeros.  The CRC also covers the format's
 * version and the group's place in the cluster.  So a group is true by itself,
 * however old it is and wherever it is found, and no crash, lost write or
 * stale ledger can make it accuse a sound page.
 *
 * Compaction writes the next generation of the file beside the current one.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "access/xlog.h"
#include "storage/fd.h"

#include "crc.h"
#include "state/fingerprints.h"

#define FINGERPRINTS_VERSION 1
#define GROUP_HEADER_BYTES (sizeof(pg_crc32c) + offsetof(BgvWitness, pages))
#define GROUP_BYTES (sizeof(pg_crc32c) + sizeof(BgvWitness))

/* A small disk keeps only one part in this many free. */
#define LEAST_FREE_SHARE 20

/* A read is not atomic, so it may meet another process's write. */
#define READ_TRIES 3

typedef struct OpenFile
{
	bool is_open;
	uint32 generation;
	int fd;
} OpenFile;

/* Two, as two generations alternate between two names. */
static OpenFile files[2];

const char *
bgv_fingerprints_path(uint32 generation)
{
	return generation % 2 ? BGV_DIRECTORY "/fingerprints.1"
						  : BGV_DIRECTORY "/fingerprints.0";
}

static void
close_file(OpenFile *file)
{
	if (file->is_open)
		close(file->fd);
	file->is_open = false;
}

void
bgv_fingerprints_close(void)
{
	close_file(&files[0]);
	close_file(&files[1]);
}

/* On failure, the system call that is given the result fails too. */
static int
descriptor(uint32 generation, int flags)
{
	OpenFile *file = &files[generation % 2];

	if (file->is_open && file->generation == generation)
		return file->fd;
	close_file(file);
	if (flags & O_CREAT)
		(void) MakePGDirectory(BGV_DIRECTORY);

	/* O_NONBLOCK keeps a FIFO at that path from hanging the process. */
	file->fd = BasicOpenFile(bgv_fingerprints_path(generation),
							 O_RDWR | O_CLOEXEC | O_NONBLOCK | flags);
	file->generation = generation;
	file->is_open = file->fd >= 0;
	return file->fd;
}

/* Returns 0 or an errno. */
static int
write_bytes(uint32 generation, const char *bytes, size_t length, uint64 offset)
{
	int fd = descriptor(generation, O_CREAT);
	ssize_t written = fd >= 0 ? pwrite(fd, bytes, length, (off_t) offset) : -1;

	if (written < 0)
		return errno;
	return (size_t) written < length ? ENOSPC : 0;
}

uint64
bgv_extent_bytes(BlockNumber capacity)
{
	uint64 groups = ((uint64) capacity + BGV_GROUP_PAGES - 1) / BGV_GROUP_PAGES;

	return groups * GROUP_HEADER_BYTES + capacity * sizeof(BgvFingerprint);
}

/* Where the block's group is in the file.  Returns its length, or 0. */
static size_t
locate_group(const BgvLedgerRecord *record, BlockNumber block, uint64 *offset)
{
	uint64 start = bgv_extent_bytes(block % RELSEG_SIZE -
									(BlockNumber) bgv_place_in_group(block));
	uint64 end = bgv_extent_bytes(record->capacity);

	*offset = record->offset + start;
	return start < end ? Min(end - start, GROUP_BYTES) : 0;
}

static pg_crc32c
crc_of(const BgvLedgerRecord *record, BlockNumber block,
	   const BgvWitness *witness)
{
	const BgvFork *fork = &record->segment.fork;
	uint32 place[] = {FINGERPRINTS_VERSION, fork->database, fork->tablespace,
					  fork->number, block - bgv_place_in_group(block)};

	return bgv_crc(place, sizeof(place)) ^ bgv_crc(witness, sizeof(*witness));
}

/* Reads the block's group.  If it has none that is sound, knows nothing. */
bool
bgv_witness_read(uint32 generation, const BgvLedgerRecord *record,
				 BlockNumber block, BgvWitness *witness)
{
	uint64 offset;
	size_t length = locate_group(record, block, &offset);

	for (int i = 0; i < READ_TRIES && length > 0; i++)
	{
		char bytes[GROUP_BYTES] = {0};
		pg_crc32c crc;

		/* An extent that has grown can reach past the end of the file. */
		if (pread(descriptor(generation, 0), bytes, length, (off_t) offset) <=
			0)
			break;
		memcpy(&crc, bytes, sizeof(crc));
		memcpy(witness, bytes + sizeof(crc), sizeof(*witness));
		if (crc == crc_of(record, block, witness))
			return true;
	}
	*witness = (BgvWitness){0};
	return false;
}

/* Writes as much of the group as the extent has room for.  0 or an errno. */
int
bgv_witness_write(uint32 generation, const BgvLedgerRecord *record,
				  BlockNumber block, const BgvWitness *witness)
{
	uint64 offset;
	size_t length = locate_group(record, block, &offset);
	BgvWitness fitted = {0};
	char bytes[GROUP_BYTES];
	pg_crc32c crc;

	if (length == 0)
		return 0;
	memcpy(&fitted, witness, length - sizeof(crc));
	crc = crc_of(record, block, &fitted);
	memcpy(bytes, &crc, sizeof(crc));
	memcpy(bytes + sizeof(crc), &fitted, sizeof(fitted));
	return write_bytes(generation, bytes, length, offset);
}

/*
 * For work outside a plan.  Returns "witness", or NULL if there is none.
 *
 * A file of another identity may be a new relation's that reuses the numbers.
 * A caller that has followed the relation knows better, and says so.
 */
const BgvWitness *
bgv_witness_look_up(const BgvFork *fork, BlockNumber block, Oid relid,
					bool may_be_put_back, BgvWitness *witness)
{
	BgvSegment segment = {.fork = *fork, .segno = block / RELSEG_SIZE};
	BgvLedgerRecord record;
	uint32 generation;
	bool found = true;

	if (fork->fork != MAIN_FORKNUM ||
		!bgv_ledger_find(&segment, &record, &generation))
		return NULL;
	(void) bgv_stat_segment(&segment);
	if (record.segment.identity == BGV_ANY_IDENTITY ||
		record.segment.identity != segment.identity)
		found =
			record.relid == relid &&
			(may_be_put_back || record.segment.identity == BGV_ANY_IDENTITY);
	found = found && bgv_witness_read(generation, &record, block, witness);
	bgv_fingerprints_close();
	return found ? witness : NULL;
}

uint64
bgv_fingerprints_size(uint32 generation)
{
	struct stat status;

	return stat(bgv_fingerprints_path(generation), &status) == 0
			   ? status.st_size
			   : 0;
}

/*
 * How many bytes more the file may take.  WAL may share the filesystem, and
 * the server stops if that cannot be written.
 */
uint64
bgv_fingerprints_room(void)
{
	struct statvfs disk;
	uint64 free;
	uint64 reserve;

	if (statvfs(".", &disk) != 0)
		return 0;
	free = (uint64) disk.f_bavail * disk.f_frsize;
	reserve = Min((uint64) max_wal_size_mb * 1024 * 1024,
				  (uint64) disk.f_blocks * disk.f_frsize / LEAST_FREE_SHARE);
	return free - Min(free, reserve);
}

/* What cannot be read is left for readers to miss.  Returns 0 or an errno. */
int
bgv_extent_copy(uint32 from_generation, const BgvLedgerRecord *from,
				uint32 to_generation, const BgvLedgerRecord *to)
{
	size_t length = bgv_extent_bytes(Min(from->capacity, to->capacity));
	char *bytes = palloc(length);
	ssize_t got = length > 0 ? pread(descriptor(from_generation, 0), bytes,
									 length, (off_t) from->offset)
							 : 0;
	int error =
		got > 0 ? write_bytes(to_generation, bytes, got, to->offset) : 0;

	pfree(bytes);
	return error;
}

/* A large cluster's fingerprints would take gigabytes of the OS cache. */
void
bgv_extent_uncache(uint32 generation, const BgvLedgerRecord *record)
{
	(void) posix_fadvise(descriptor(generation, 0), (off_t) record->offset,
						 (off_t) bgv_extent_bytes(record->capacity),
						 POSIX_FADV_DONTNEED);
}

/* Makes durable what any process has written.  Returns 0 or an errno. */
int
bgv_fingerprints_sync(uint32 generation)
{
	int fd = descriptor(generation, O_CREAT);

	return fd >= 0 && pg_fdatasync(fd) == 0 ? 0 : errno;
}

void
bgv_fingerprints_remove(uint32 generation)
{
	close_file(&files[generation % 2]);
	unlink(bgv_fingerprints_path(generation));
}
