"""What is inside a Rancher: logins, users, roles, projects and repositories."""
