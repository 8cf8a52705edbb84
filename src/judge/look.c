/*
 * look.c
 *	  What the checks of files that belong to no relation have in common.  Runs
 *	  in the sweeper.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "crc.h"
#include "db/databases.h"
#include "io/ownfile.h"
#include "judge/look.h"
#include "text.h"

/* Only the state of a huge prepared transaction could come near this. */
#define LARGEST_FILE (MaxAllocSize / 4)

BgvFinding *
bgv_look_fault(BgvLook *look, BgvKind kind, Oid database, const char *path,
			   const char *detail)
{
	BgvFinding *finding = palloc(sizeof(BgvFinding));

	bgv_finding_init(finding, kind, BGV_SOURCE_CLUSTER,
					 &(BgvFork){.database = database}, InvalidBlockNumber,
					 InvalidBlockNumber);
	BGV_COPY_TEXT(finding->names.datname, bgv_database_name(database));
	BGV_COPY_TEXT(finding->path, path);
	BGV_COPY_TEXT(finding->detail, detail);
	look->faults = lappend(look->faults, finding);
	return finding;
}

/*
 * Reads a whole file, and sets "error" to 0 or an errno.  Returns NULL, or the
 * fault of the file.  A shortage in this process is an omission instead.
 */
const char *
bgv_look_read(BgvLook *look, const char *path, StringInfo contents, int *error)
{
	*error = bgv_read_file(path, LARGEST_FILE, contents);
	if (*error == 0)
		return NULL;
	if (*error != EMFILE && *error != ENFILE && *error != ENOMEM &&
		*error != EFBIG)
		return psprintf("could not read the file: %s", strerror(*error));
	look->omission =
		psprintf("file \"%s\" could not be read (%s)", path, strerror(*error));
	return NULL;
}

/* Returns NULL if the CRC at this offset is that of the bytes start to end. */
const char *
bgv_crc_fault(const StringInfoData *contents, size_t crc_offset, size_t start,
			  size_t end)
{
	size_t length = contents->len;
	pg_crc32c stored;
	pg_crc32c computed;

	if (start >= end || end > length || crc_offset + sizeof(stored) > length)
		return "the file is too short";
	memcpy(&stored, contents->data + crc_offset, sizeof(stored));
	computed = bgv_crc(contents->data + start, end - start);
	if (EQ_CRC32C(stored, computed))
		return NULL;
	return psprintf("the CRC of the file is %08X, but the file says %08X",
					computed, stored);
}
