/*
 * datadir.c
 *	  Checks what every data directory has: its directories, pg_control, and
 *	  each database's PG_VERSION and relation map.  Runs in the sweeper.
 *
 * A running server may not touch these for months, and then fails to start or
 * to let a session in.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "catalog/pg_tablespace_d.h"

#include "compat.h"
#include "db/databases.h"
#include "io/fscall.h"
#include "judge/look.h"

/* The server makes those in pg_wal again by itself, so they are not here. */
static const struct
{
	const char *path;
	BgvSeverity severity; /* an error if a start or a checkpoint needs it */
	bool walked;		  /* the listing reports it if it is unreadable */
} directories[] = {
	{"base", BGV_ERROR, .walked = true},
	{"global", BGV_ERROR, .walked = true},
	{"pg_commit_ts", BGV_ERROR},
	{"pg_dynshmem", BGV_WARNING},
	{"pg_logical", BGV_ERROR},
	{"pg_logical/mappings", BGV_ERROR},
	{"pg_logical/snapshots", BGV_ERROR},
	{"pg_multixact/members", BGV_ERROR},
	{"pg_multixact/offsets", BGV_ERROR},
	{"pg_notify", BGV_ERROR},
	{"pg_replslot", BGV_ERROR},
	{"pg_serial", BGV_WARNING},
	{"pg_snapshots", BGV_WARNING},
	{"pg_stat", BGV_WARNING},
	{"pg_stat_tmp", BGV_WARNING},
	{"pg_subtrans", BGV_ERROR},
	{"pg_tblspc", BGV_ERROR, .walked = true},
	{"pg_twophase", BGV_ERROR},
	{"pg_wal", BGV_ERROR},
	{"pg_xact", BGV_ERROR},
};

typedef struct Probe
{
	const char *path;
	int error;
} Probe;

static void
probe_directory(void *argument)
{
	Probe *probe = argument;
	struct stat status;

	if (stat(probe->path, &status) != 0)
		probe->error = errno;
	else if (!S_ISDIR(status.st_mode))
		probe->error = ENOTDIR;
	else
		probe->error = access(probe->path, R_OK | X_OK) == 0 ? 0 : errno;
}

/* Returns 0, or why this is no directory that the server can read. */
static int
directory_error(const char *path)
{
	Probe probe = {path};

	bgv_fs_call(path, probe_directory, &probe);
	return probe.error;
}

void
bgv_look_at_directories(BgvLook *look)
{
	for (size_t i = 0; i < lengthof(directories); i++)
	{
		int error = directory_error(directories[i].path);

		if (error == 0 || (error != ENOENT && directories[i].walked))
			continue;
		bgv_look_fault(
			look, BGV_KIND_CLUSTER_FILE, InvalidOid, directories[i].path,
			psprintf("could not open the directory: %s", strerror(error)))
			->severity = directories[i].severity;
	}
}

/* As the server does, this goes by the number that the file begins with. */
static void
check_version(BgvLook *look, Oid database, const char *path)
{
	StringInfoData contents;
	int error;
	const char *fault = bgv_look_read(look, path, &contents, &error);

	if (error == 0 && strtol(contents.data, NULL, 10) != PG_MAJORVERSION_NUM)
		fault = "the file does not name version " PG_MAJORVERSION;
	if (fault != NULL)
		bgv_look_fault(look, BGV_KIND_CLUSTER_FILE, database, path, fault);
	pfree(contents.data);
}

/* Returns the contents if the CRC at this offset covers what precedes it. */
static char *
check_control_file(BgvLook *look, Oid database, const char *path,
				   size_t crc_offset)
{
	StringInfoData contents;
	int error;
	const char *fault = bgv_look_read(look, path, &contents, &error);

	if (error == 0)
		fault = bgv_crc_fault(&contents, crc_offset, 0, crc_offset);
	if (error == 0 && fault == NULL)
		return contents.data;
	if (fault != NULL)
		bgv_look_fault(look,
					   error == ENOENT ? BGV_KIND_MISSING_FILE
									   : BGV_KIND_CONTROL_FILE,
					   database, path, fault);
	pfree(contents.data);
	return NULL;
}

/* Of a database's directories, only its default tablespace's has these. */
static void
check_database(BgvLook *look, Oid database, Oid tablespace)
{
	char directory[BGV_PATH_SIZE];
	char *map;
	int error;

	bgv_directory_path(database, tablespace, directory);
	error = directory_error(directory);

	/* The listing reports it, as one finding. */
	if (error != 0 && error != ENOENT)
		return;
	map = check_control_file(look, database,
							 psprintf("%s/pg_filenode.map", directory),
							 BGV_RELMAP_CRC_OFFSET);
	if (map != NULL)
		pfree(map);
	if (OidIsValid(database))
		check_version(look, database, psprintf("%s/PG_VERSION", directory));
}

/* Returns the last checkpoint, unless pg_control is damaged. */
const CheckPoint *
bgv_look_at_control_files(BgvLook *look)
{
	const ControlFileData *control = (ControlFileData *) check_control_file(
		look, InvalidOid, XLOG_CONTROL_FILE, offsetof(ControlFileData, crc));

	check_version(look, InvalidOid, "PG_VERSION");
	check_database(look, InvalidOid, GLOBALTABLESPACE_OID);
	for (int i = 0; bgv_databases.current && i < bgv_databases.count; i++)
		check_database(look, bgv_databases.items[i].oid,
					   bgv_databases.items[i].tablespace);
	return control != NULL ? &control->checkPointCopy : NULL;
}
