/*
 * mapfile.c
 *	  Saves and loads the map.  Runs in the sweeper.
 *
 * Any saved map will do, as the WAL after its anchor is read again.  To lose
 * the file costs only the check of the pages that it names.
 */
#include "postgres.h"

#include <unistd.h>

#include "io/ownfile.h"
#include "io/seal.h"
#include "io/walposition.h"
#include "state/passes.h"
#include "wal/blockmap.h"
#include "wal/mapfile.h"

#define MAP_PATH BGV_DIRECTORY "/fresh"

/* The header and the map are written as they are; a change needs a version. */
static const BgvFileFormat format = {0x57564742 /* "BGVW" */, 1};

typedef struct Header
{
	int64 node_id;
	XLogRecPtr redo;
	BgvWalAnchor anchor;
} Header;

/* Returns the size of the file. */
size_t
bgv_mapfile_save(BgvWalAnchor anchor)
{
	static int last_error;
	Header header = {bgv_node_id(), bgv_wal_redo(), anchor};
	StringInfoData bytes;
	int error;

	initStringInfo(&bytes);
	appendBinaryStringInfo(&bytes, (char *) &header, sizeof(header));
	bgv_map_encode(&bytes);
	bgv_seal(&bytes, format);
	error = bgv_replace_file(MAP_PATH, bytes.data, bytes.len);
	pfree(bytes.data);
	if (error != 0 && error != last_error)
		ereport(
			WARNING, errcode(ERRCODE_IO_ERROR),
			errmsg("bgverify could not write file \"%s\": %s", MAP_PATH,
				   strerror(error)),
			errdetail(
				"Verification goes on, but a restart may forget recent writes."));
	last_error = error;
	return bytes.len;
}

/*
 * A map holds only for the data directory that it was made in, and not once
 * that has been put back to an earlier time.  Without one, the anchor is empty.
 */
BgvWalAnchor
bgv_mapfile_load(void)
{
	size_t limit = sizeof(Header) + bgv_map_largest_encoding() + BGV_SEAL_SIZE;
	StringInfoData bytes;
	Header header = {0};
	bool valid = bgv_read_file(MAP_PATH, limit, &bytes) == 0 &&
				 bgv_unseal(&bytes, format) &&
				 (size_t) bytes.len >= sizeof(header);

	bgv_map_clear();
	if (valid)
		memcpy(&header, bytes.data, sizeof(header));
	valid =
		valid && header.node_id == bgv_node_id() &&
		header.redo <= bgv_wal_redo() &&
		bgv_map_decode(bytes.data + sizeof(header), bytes.len - sizeof(header));
	pfree(bytes.data);
	return valid ? header.anchor : (BgvWalAnchor){0};
}

void
bgv_mapfile_remove(void)
{
	(void) unlink(MAP_PATH);
}
