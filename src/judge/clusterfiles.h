/*
 * clusterfiles.h
 *	  Checks of the files that are not relations.
 */
#ifndef BGV_CLUSTERFILES_H
#define BGV_CLUSTERFILES_H

#include "state/finding.h"

extern void bgv_report_directory(Oid database, const char *path, int error);
extern const char *bgv_check_cluster_files(void);
extern void bgv_close_mended_cluster_files(BgvSighting since);

#endif
