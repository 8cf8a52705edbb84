/*
 * evidence.c
 *	  Keeps a file for each bad page, up to a bound.  Whoever opens a finding
 *	  writes them, and the reporter prunes them.  Evidence is never worth an
 *	  error, so failures are ignored.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/fd.h"

#include "io/ownfile.h"
#include "io/seal.h"
#include "state/evidence.h"
#include "state/store.h"

#define EVIDENCE_DIRECTORY BGV_DIRECTORY "/evidence"
#define MAX_PAGES 1024

/* Kept apart, as users hand the pages' files to other tools. */
#define SEAL_DIRECTORY BGV_DIRECTORY "/seals"

static const BgvFileFormat evidence_format = {0x45564742 /* "BGVE" */, 1};

/* How many are kept, as last counted by the reporter and added to since. */
static pg_atomic_uint32 *pages_kept;

static void
attach(void *memory, LWLock *lock)
{
	pages_kept = memory;
	pg_atomic_init_u32(pages_kept, 0);
}

const BgvSharedArea bgv_evidence_area = {
	"bgverify evidence", sizeof(pg_atomic_uint32), .attach = attach};

static char *
path_in(const char *directory, const BgvEvidence *evidence)
{
	return psprintf("%s/" INT64_FORMAT "-%u", directory, evidence->finding_id,
					evidence->block);
}

static bool
create_file(const char *directory, const BgvEvidence *evidence,
			const char *bytes, ssize_t length)
{
	char *path = path_in(directory, evidence);
	bool written = false;
	int fd;

	(void) MakePGDirectory(BGV_DIRECTORY);
	(void) MakePGDirectory(directory);
	fd = BasicOpenFile(path, O_WRONLY | O_CREAT | O_EXCL);
	if (fd >= 0)
	{
		written = write(fd, bytes, length) == length;
		close(fd);
		if (!written)
			unlink(path);
	}
	pfree(path);
	return written;
}

static bool
remove_files(const BgvEvidence *evidence)
{
	unlink(path_in(SEAL_DIRECTORY, evidence));
	return unlink(path_in(EVIDENCE_DIRECTORY, evidence)) == 0;
}

static void
create_seal(const BgvEvidence *evidence, const char *page)
{
	StringInfoData sealed;

	initStringInfo(&sealed);
	appendBinaryStringInfo(&sealed, page, BLCKSZ);
	bgv_seal(&sealed, evidence_format);
	(void) create_file(SEAL_DIRECTORY, evidence, sealed.data + BLCKSZ,
					   BGV_SEAL_SIZE);
	pfree(sealed.data);
}

/* What is already kept is never overwritten. */
void
bgv_evidence_keep(int64 finding_id, BlockNumber block, const char *page)
{
	BgvEvidence evidence = {finding_id, block};

	if ((int) pg_atomic_fetch_add_u32(pages_kept, 1) >= MAX_PAGES ||
		!create_file(EVIDENCE_DIRECTORY, &evidence, page, BLCKSZ))
	{
		pg_atomic_fetch_sub_u32(pages_kept, 1);
		return;
	}
	create_seal(&evidence, page);
}

static int
compare_evidence(const void *a, const void *b)
{
	const BgvEvidence *left = a;
	const BgvEvidence *right = b;

	if (left->finding_id != right->finding_id)
		return left->finding_id < right->finding_id ? -1 : 1;
	return (left->block > right->block) - (left->block < right->block);
}

/* All that is kept, oldest finding first. */
BgvEvidence *
bgv_evidence_list(int *count)
{
	int capacity = 2 * MAX_PAGES;
	BgvEvidence *list = palloc(capacity * sizeof(BgvEvidence));
	DIR *directory = AllocateDir(EVIDENCE_DIRECTORY);
	struct dirent *entry;

	*count = 0;
	while (directory != NULL && *count < capacity &&
		   (entry = readdir(directory)) != NULL)
	{
		char *rest;
		int64 id = strtoll(entry->d_name, &rest, 10);

		if (id > 0 && *rest == '-')
			list[(*count)++] = (BgvEvidence){id, strtoul(rest + 1, NULL, 10)};
	}
	FreeDir(directory);
	qsort(list, *count, sizeof(BgvEvidence), compare_evidence);
	return list;
}

/* A page may lack its seal until bgv_evidence_seal_all() has run. */
bool
bgv_evidence_read(const BgvEvidence *evidence, char *page)
{
	char *path = path_in(EVIDENCE_DIRECTORY, evidence);
	StringInfoData bytes;
	StringInfoData seal;
	bool whole =
		bgv_read_file(path, BLCKSZ, &bytes) == 0 && bytes.len == BLCKSZ;

	(void) bgv_read_file(path_in(SEAL_DIRECTORY, evidence), BGV_SEAL_SIZE,
						 &seal);
	appendBinaryStringInfo(&bytes, seal.data, seal.len);
	if (whole)
		memcpy(page, bytes.data, BLCKSZ);
	if (whole && seal.len > 0 && !bgv_unseal(&bytes, evidence_format))
		ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("file \"%s\" does not match its checksum", path),
				errdetail("It may not be the page as bgverify first saw it."));
	pfree(bytes.data);
	pfree(seal.data);
	return whole;
}

/* Release 1.0.0 made no seals, and a crash can leave one empty. */
void
bgv_evidence_seal_all(void)
{
	int count;
	BgvEvidence *list = bgv_evidence_list(&count);
	PGAlignedBlock page;

	for (int i = 0; i < count; i++)
	{
		char *path = path_in(SEAL_DIRECTORY, &list[i]);
		struct stat status;

		if (stat(path, &status) == 0 &&
			(status.st_size > 0 || unlink(path) != 0))
			continue;
		if (bgv_evidence_read(&list[i], page.data))
			create_seal(&list[i], page.data);
	}
}

/* Makes room for new evidence by removing the oldest of closed findings. */
void
bgv_evidence_prune(void)
{
	int count;
	BgvEvidence *list = bgv_evidence_list(&count);
	int left = count;

	for (int i = 0; i < count && left > MAX_PAGES / 2; i++)
	{
		BgvFinding finding;

		if (!bgv_store_get(list[i].finding_id, &finding) ||
			!bgv_finding_is_open(&finding))
			left -= remove_files(&list[i]);
	}
	pg_atomic_write_u32(pages_kept, left);
}

/* Finding ids start again, so the old pages would be taken for new ones. */
void
bgv_evidence_discard_all(void)
{
	struct stat status;

	if (stat(EVIDENCE_DIRECTORY, &status) == 0)
		(void) rmtree(EVIDENCE_DIRECTORY, true);
	if (stat(SEAL_DIRECTORY, &status) == 0)
		(void) rmtree(SEAL_DIRECTORY, true);
}
