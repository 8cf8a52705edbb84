/*
 * conninfo.c
 *	  Checks a connection string.  Used by every process.
 */
#include "postgres.h"

#include <libpq-fe.h>

#include "conninfo.h"

/* NULL, or a sentence that quotes nothing of the string, as libpq's would. */
const char *
bgv_conninfo_fault(const char *conninfo)
{
	PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
	const char *fault = NULL;

	if (options == NULL)
		return "It is not a connection string such as \"host=db1,db2 user=bgverify\".";
	for (const PQconninfoOption *option = options; option->keyword; option++)
	{
		if (option->val != NULL && option->dispchar[0] == '*')
			fault =
				"It holds a password, which views and logs would show. Use a password file, a service or a certificate.";
	}
	PQconninfoFree(options);
	return fault;
}
